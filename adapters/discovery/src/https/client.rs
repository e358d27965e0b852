//! One bounded GET.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hyper_util::client::proxy::matcher::Matcher;
use pinproof_core::agent::{DocumentError, Domain, SourceError};
use pinproof_core::encoding::Digest;
use pinproof_io::tls::{self, rustls::ClientConfig};
use reqwest::header::{ACCEPT, AGE, CACHE_CONTROL, CONTENT_TYPE, HeaderMap};
use reqwest::{ClientBuilder, StatusCode, redirect};

use super::addresses::FilteringResolver;
use super::cache::{Directives, Fetched, parsed_size};
use super::{HttpsOptions, SetupError};

pub(super) struct Client {
    direct: reqwest::Client,
    /// A proxy's own address is the operator's choice, so it skips the filtering resolver. It is
    /// built on first use.
    proxied: OnceLock<Result<reqwest::Client, String>>,
    tls: ClientConfig,
    proxies: Matcher,
    resolver: FilteringResolver,
    timeout: Duration,
}

impl Client {
    pub fn new(options: HttpsOptions) -> Result<Self, SetupError> {
        let mut roots = Vec::new();
        for file in &options.ca_certificates {
            let found = tls::certificates(file);
            roots.extend(
                found.ok_or_else(|| SetupError("a CA file holds no PEM certificate".into()))?,
            );
        }
        let tls = tls::client(roots).map_err(|error| SetupError(error.to_string()))?;
        let resolver = FilteringResolver::new(options.connect_to, options.allow_private_addresses);
        let direct = builder(&tls).no_proxy().dns_resolver(resolver.clone()).build();
        Ok(Self {
            direct: direct.map_err(|error| SetupError(describe(error)))?,
            proxied: OnceLock::new(),
            tls,
            proxies: Matcher::from_env(),
            resolver,
            timeout: options.timeout,
        })
    }

    /// Fetches and parses `url`, which is on `host`. No error quotes the body.
    pub async fn get<T>(
        &self,
        host: &Domain,
        url: &str,
        limit: usize,
        parse: fn(&[u8]) -> Result<T, DocumentError>,
    ) -> Result<Fetched<T>, SourceError> {
        self.get_with_headers(host, url, limit, |_, body| parse(body)).await
    }

    pub async fn get_with_headers<T>(
        &self,
        host: &Domain,
        url: &str,
        limit: usize,
        parse: impl FnOnce(&HeaderMap, &[u8]) -> Result<T, DocumentError>,
    ) -> Result<Fetched<T>, SourceError> {
        let outcome = tokio::time::timeout(self.timeout, self.read(host, url, limit)).await;
        let outcome =
            outcome.unwrap_or_else(|_| Err(format!("no answer within {:?}", self.timeout)));
        let (body, headers) =
            outcome.map_err(|cause| SourceError::Unavailable(format!("{url}: {cause}")))?;
        let value = body.as_deref().map(|body| parse(&headers, body)).transpose()?.map(Arc::new);
        let directives = directives(&headers);
        let body = body.unwrap_or_default();
        Ok(Fetched { value, bytes: parsed_size(&body), digest: Digest::of(&body), directives })
    }

    /// The body, or `None` for a 404.
    async fn read(
        &self,
        host: &Domain,
        url: &str,
        limit: usize,
    ) -> Result<(Option<Vec<u8>>, HeaderMap), String> {
        let request =
            self.route(host, url).await?.get(url).header(ACCEPT, "application/json, */*;q=0.5");
        let mut response = request.send().await.map_err(describe)?;
        let headers = response.headers().clone();
        match response.status() {
            StatusCode::OK => {}
            StatusCode::NOT_FOUND => return Ok((None, headers)),
            status if status.is_redirection() => {
                return Err(format!("status {status}, and redirects are refused"));
            }
            status => return Err(format!("status {status}")),
        }
        if !is_json(response.headers()) {
            return Err("its Content-Type is not application/json".into());
        }
        let too_large = || format!("it is over the limit of {limit} bytes");
        if response.content_length().is_some_and(|length| length > limit as u64) {
            return Err(too_large());
        }
        let mut body = Vec::new();
        // Simple servers end a body by closing the socket without telling TLS. That is safe here,
        // since a JSON object that was cut short does not parse.
        let ends_at_close = response.content_length().is_none();
        let is_end = |error: &reqwest::Error| {
            let mut causes = causes(error).filter_map(|cause| cause.downcast_ref::<io::Error>());
            ends_at_close && causes.any(|cause| cause.kind() == ErrorKind::UnexpectedEof)
        };
        let or_end = |error| if is_end(&error) { Ok(None) } else { Err(describe(error)) };
        while let Some(chunk) = response.chunk().await.or_else(or_end)? {
            if body.len() + chunk.len() > limit {
                return Err(too_large());
            }
            body.extend(chunk);
        }
        Ok((Some(body), headers))
    }

    async fn route(&self, host: &Domain, url: &str) -> Result<&reqwest::Client, String> {
        let has_proxy = url.parse().is_ok_and(|url| self.proxies.intercept(&url).is_some());
        if !has_proxy || self.resolver.rule_for(host.as_str()).is_some() {
            return Ok(&self.direct);
        }
        // The proxy resolves the name again, so this check is only a first line of defence. Behind a proxy, names
        // often do not resolve here at all.
        match self.resolver.addresses(host.as_str()).await {
            Err(refusal) if refusal.kind() == ErrorKind::PermissionDenied => {
                Err(refusal.to_string())
            }
            _ => {
                let built =
                    self.proxied.get_or_init(|| builder(&self.tls).build().map_err(describe));
                built.as_ref().map_err(String::clone)
            }
        }
    }
}

fn builder(tls: &ClientConfig) -> ClientBuilder {
    reqwest::Client::builder()
        .user_agent(concat!("pinproof/", env!("CARGO_PKG_VERSION")))
        .https_only(true)
        .redirect(redirect::Policy::none())
        // Fetches are minutes apart, and tokens could otherwise hold a socket for each host.
        .pool_max_idle_per_host(0)
        .tls_backend_preconfigured(tls.clone())
}

/// The innermost cause, since the outer ones only say that a request failed.
fn describe(error: reqwest::Error) -> String {
    if tls::cause(&error).is_some_and(tls::is_ca_used_as_leaf) {
        return "the server's certificate is marked as a CA; make it with basicConstraints=CA:FALSE".into();
    }
    causes(&error).last().map_or_else(|| error.to_string(), ToString::to_string)
}

fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(error.source(), |cause| (*cause).source())
}

fn is_json(headers: &HeaderMap) -> bool {
    let value = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let kind = value.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    kind == "application/json" || kind.ends_with("+json")
}

fn directives(headers: &HeaderMap) -> Directives {
    let values =
        headers.get_all(CACHE_CONTROL).iter().map(|value| value.to_str().unwrap_or("no-store"));
    Directives::parse(&values.collect::<Vec<_>>().join(","), age(headers).unwrap_or(0))
}

/// The greatest `Age`, since caches in a row may each add one. A number too large to hold is very old, not new.
fn age(headers: &HeaderMap) -> Option<u64> {
    let lines = headers.get_all(AGE).iter().filter_map(|line| line.to_str().ok());
    let ages = lines.flat_map(|line| line.split(',')).map(str::trim);
    ages.filter(|age| !age.is_empty() && age.bytes().all(|byte| byte.is_ascii_digit()))
        .map(|age| age.parse().unwrap_or(u64::MAX))
        .max()
}
