//! The HTTP back end.

use std::error::Error as _;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Client, Method, RequestBuilder, redirect};
use url::Url;

use super::envelope::{Outcome, Status};
use super::kinds::Kind;
use super::manifest::Http;
use super::template::{Braces, Filled, Values, fill};
use crate::{Cause, Error, Refusal};

const IN_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const IN_PATH: &AsciiSet = &IN_SEGMENT.remove(b'/');
const REDACTED: &str = "REDACTED";

/// Gives a secret by its name. The flag says that it is the start of the URL.
type Secrets<'a> = &'a mut dyn FnMut(&str, bool) -> Result<String, Refusal>;

fn secret(name: &str) -> Result<String, Refusal> {
    let variable = format!("TOOLCLAD_SECRET_{}", name.to_ascii_uppercase());
    let secret = std::env::var(&variable).ok().filter(|value| !value.is_empty());
    Ok(secret.ok_or_else(|| Error::new(format_args!("{variable} is not set")))?)
}

/// If the secret is a whole URL, such as a webhook, its host is kept so that it can be checked.
fn placeholder(name: &str, is_url: bool) -> String {
    let origin = || Some(Url::parse(&secret(name).ok()?).ok()?.origin().ascii_serialization());
    match is_url {
        true => format!("{}/{REDACTED}", origin().unwrap_or("https://unset.invalid".into())),
        false => REDACTED.into(),
    }
}

fn url(http: &Http, values: &Values<'_>, secrets: Secrets<'_>) -> Result<Url, Refusal> {
    let text = fill(&http.url, Braces::Literal, |name, start| {
        match (name.strip_prefix("_secret:"), values.arguments.get(name)) {
            (Some(secret), _) if start.contains('?') => {
                Ok(Some(utf8_percent_encode(&secrets(secret, false)?, IN_SEGMENT).to_string()))
            }
            (Some(secret), _) => secrets(secret, start.is_empty()).map(Some),
            (_, Some(filled)) => {
                encode_for_url(filled, start, host_continues(&http.url, name)).map(Some)
            }
            _ => {
                Ok(values.get(name).map(|value| utf8_percent_encode(value, IN_SEGMENT).to_string()))
            }
        }
    })?;
    let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Cause::Arguments.because("they give no http or https URL"))
}

/// Whether the author wrote more of the host after `{name}`, as in `api{n}.example.com`.
fn host_continues(template: &str, name: &str) -> bool {
    let authority =
        template.split_once("://").and_then(|(_, rest)| rest.split(['/', '?', '#']).next());
    authority
        .and_then(|authority| authority.rsplit_once(&format!("{{{name}}}")))
        .is_some_and(|(_, rest)| rest.contains('.'))
}

/// A value stays within the part of the URL that its placeholder is in.
fn encode_for_url(
    filled: &Filled<'_>,
    start: &str,
    host_continues: bool,
) -> Result<String, Refusal> {
    let (argument, value) = (filled.argument, filled.text.as_deref().unwrap_or_default());
    let refuse = |why| Err(Cause::Arguments.because(format_args!("{} {why}", argument.name)));
    let authority = start
        .split_once("://")
        .map(|(_, rest)| rest)
        .filter(|rest| !rest.contains(['/', '?', '#']));
    let follows_host = !host_continues
        && authority.is_some_and(|authority| {
            authority.ends_with(|c: char| c.is_alphanumeric() || c == ']')
        });
    let is_query = start.contains(['?', '#']);
    // An empty value would turn `/items/{id}` into the collection `/items/`.
    let empties_segment = filled.text.as_deref() == Some("") && start.ends_with('/');
    match () {
        () if filled.is_authored && !is_query || start.is_empty() => Ok(value.into()),
        () if follows_host && !value.starts_with('/') => {
            refuse("must start with /, or it would change the host")
        }
        () if !is_query
            && (empties_segment
                || value.split('/').any(|segment| matches!(segment, "." | ".."))) =>
        {
            refuse("would lead to another path")
        }
        () if follows_host || (authority.is_none() && argument.kind == Kind::Path) => {
            Ok(utf8_percent_encode(value, IN_PATH).to_string())
        }
        () => Ok(utf8_percent_encode(value, IN_SEGMENT).to_string()),
    }
}

fn redacted_url(http: &Http, values: &Values<'_>) -> Result<Url, Refusal> {
    url(http, values, &mut |name, is_url| Ok(placeholder(name, is_url)))
}

pub(super) fn describe(http: &Http, values: &Values<'_>) -> Result<String, Refusal> {
    Ok(format!("{} {}", http.method.to_uppercase(), redacted_url(http, values)?))
}

fn authority(url: &Url) -> Option<String> {
    Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?))
}

pub(super) fn host(http: &Http, values: &Values<'_>) -> Option<String> {
    authority(&redacted_url(http, values).ok()?)
}

pub(super) fn fixed_host(http: &Http) -> Option<String> {
    if let Some((name, _)) =
        http.url.strip_prefix("{_secret:").and_then(|rest| rest.split_once('}'))
    {
        return authority(&Url::parse(&placeholder(name, true)).ok()?);
    }
    let (start, rest) = http.url.split_once('{').unwrap_or((&http.url, ""));
    let has_path = start.split_once("://")?.1.contains(['/', '?']);
    // A value that follows a whole host must start with a slash.
    let ends_host = start.ends_with(char::is_alphanumeric)
        && !host_continues(&http.url, rest.split('}').next()?);
    authority(&Url::parse(start).ok().filter(|_| has_path || ends_host)?)
}

fn request(
    http: &Http,
    values: &Values<'_>,
    secrets: Secrets<'_>,
) -> Result<RequestBuilder, Refusal> {
    let tls = pinproof_io::tls::client(Vec::new()).map_err(Error::new)?;
    // A redirect would carry the call past the check of its host.
    let client = Client::builder()
        .tls_backend_preconfigured(tls)
        .redirect(redirect::Policy::none())
        .build()
        .map_err(Error::new)?;
    let method = Method::from_bytes(http.method.to_uppercase().as_bytes()).map_err(Error::new)?;
    let mut request = client.request(method, url(http, values, secrets)?);
    let mut expand = |template: &str, escape: fn(&str) -> String| {
        fill(template, Braces::Literal, |name, _| match name.strip_prefix("_secret:") {
            Some(secret) => secrets(secret, false).map(|value| Some(escape(&value))),
            None => Ok(values.get(name).map(escape)),
        })
    };
    for (name, template) in &http.headers {
        request = request.header(name, expand(template, str::to_owned)?);
    }
    Ok(match &http.body_template {
        Some(template) => request.body(expand(template, escape_json)?),
        None => request,
    })
}

fn escape_json(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

pub(super) async fn send(
    http: &Http,
    values: &Values<'_>,
    description: String,
    limit: Option<Duration>,
    max_bytes: usize,
) -> Result<Outcome, Refusal> {
    let mut used = Vec::new();
    let request = request(http, values, &mut |name, is_url| {
        let secret = secret(name)?;
        let path = secret.splitn(4, '/').nth(3).filter(|path| is_url && !path.is_empty());
        used.extend(path.map(String::from));
        used.extend([
            secret.clone(),
            escape_json(&secret),
            utf8_percent_encode(&secret, IN_SEGMENT).to_string(),
        ]);
        Ok(secret)
    })?;
    let mut outcome =
        match tokio::time::timeout(limit.unwrap_or(Duration::MAX), exchange(request, max_bytes))
            .await
        {
            Err(_) => Outcome { status: Status::Timeout, ..Outcome::failed(description, "") },
            Ok(Err(why)) => Outcome::failed(description, why),
            Ok(Ok((code, output))) if is_success(http, code) => Outcome {
                status: Status::Success,
                exit_code: 0,
                output,
                ..Outcome::failed(description, "")
            },
            Ok(Ok((code, output))) => Outcome {
                exit_code: code.into(),
                output,
                ..Outcome::failed(description, format_args!("HTTP {code}"))
            },
        };
    // A server can quote a request back, for example in an error message.
    for secret in &used {
        outcome.errors = outcome.errors.replace(secret, REDACTED);
        let text = String::from_utf8_lossy(&outcome.output);
        if text.contains(secret) {
            outcome.output = text.replace(secret, REDACTED).into();
        }
    }
    Ok(outcome)
}

fn is_success(http: &Http, code: u16) -> bool {
    match (&http.success_status[..], &http.error_status[..]) {
        ([], []) => (200..300).contains(&code),
        ([], errors) => !errors.contains(&code),
        (successes, _) => successes.contains(&code),
    }
}

async fn exchange(request: RequestBuilder, max_bytes: usize) -> Result<(u16, Vec<u8>), String> {
    let failed = |error: reqwest::Error| {
        let error = error.without_url();
        let cause = std::iter::successors(error.source(), |&error| error.source()).last();
        cause.map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"))
    };
    let (mut response, mut body) = (request.send().await.map_err(failed)?, Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend_from_slice(&chunk);
        if body.len() > max_bytes {
            return Err(format!("the response is over {max_bytes} bytes"));
        }
    }
    Ok((response.status().as_u16(), body))
}
