//! A client for stores that speak JSON over HTTP.

use std::time::Duration;

use pinproof_io::is_loopback;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Client, Method, Response, Url, redirect};
use serde::Deserialize;

use super::{Address, CertificateCheck, Failure, TlsVerifier, retry};
use super::{CONNECT_TIMEOUT, MAX_RESPONSE_BYTES, REQUEST_TIMEOUT};
use crate::{Access, Error};

/// One server. Clones share their connections.
#[derive(Clone)]
pub struct Http {
    client: Client,
    base: Url,
    access: Access,
    /// The store's name and address, for messages.
    server: String,
}

impl Http {
    /// The secret, if there is one, goes in the header `key_header`.
    pub fn new(
        store: &str,
        address: &Address,
        access: &Access,
        key_header: &'static str,
        extra_headers: &[(&'static str, &'static str)],
    ) -> Result<Self, Error> {
        let base = Url::parse(&address.to_string()).map_err(Error::store)?;
        // The host as it will be dialled, which is not always as it was spelled.
        let host = base.host_str().unwrap_or_default();
        let mut headers = HeaderMap::new();
        for &(name, value) in extra_headers {
            headers.insert(name, HeaderValue::from_static(value));
        }
        if let Some(secret) = access.expose_to(host, address.is_tls, "use https")? {
            let mut value = HeaderValue::from_str(secret).map_err(|_| {
                Error::invalid_setting("the API key holds a character that a header cannot")
            })?;
            value.set_sensitive(true);
            headers.insert(key_header, value);
        }
        // Without TLS, there is no need to read the system's certificates.
        let certificate_check =
            if address.is_tls { CertificateCheck::Full } else { CertificateCheck::Unchecked };
        let mut client = Client::builder()
            .tls_backend_preconfigured(
                TlsVerifier::new(access.custom_authorities(), certificate_check)?.client(None)?,
            )
            .https_only(address.is_tls)
            .default_headers(headers)
            // A redirect would carry the key to another host.
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(REQUEST_TIMEOUT);
        if is_loopback(host) {
            client = client.no_proxy();
        }
        let (client, server) =
            (client.build().map_err(Error::store)?, format!("{store} at {address}"));
        Ok(Self { client, base, access: access.clone(), server })
    }

    /// The body of the answer to a GET. Each part of `path` and `query` is escaped.
    pub async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Vec<u8>, Failure> {
        let mut url = self.url(path)?;
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
            // Not every server reads a plus as a space.
            url.set_query(url.query().map(|query| query.replace('+', "%20")).as_deref());
        }
        retry(|| self.send(Method::GET, &url, None)).await
    }

    /// The body of the answer to a POST of `json`, which must be safe to repeat.
    pub async fn post(&self, path: &[&str], json: &str) -> Result<Vec<u8>, Failure> {
        let url = self.url(path)?;
        retry(|| self.send(Method::POST, &url, Some(json))).await
    }

    fn url(&self, path: &[&str]) -> Result<Url, Failure> {
        let mut url = self.base.clone();
        // These cannot be escaped, or are dropped from a URL, and would lead to another resource.
        let is_invalid =
            |part: &&&str| ["", ".", ".."].contains(part) || part.contains(['\t', '\r', '\n']);
        match (url.path_segments_mut(), path.iter().find(is_invalid)) {
            (Ok(mut segments), None) => drop(segments.pop_if_empty().extend(path)),
            (_, name) => {
                return Err(Failure::Permanent(format!("{:?} is not a name", name.unwrap_or(&""))));
            }
        }
        Ok(url)
    }

    async fn send(
        &self,
        method: Method,
        url: &Url,
        json: Option<&str>,
    ) -> Result<Vec<u8>, Failure> {
        let mut request = self.client.request(method, url.clone());
        if let Some(json) = json {
            request = request.header(CONTENT_TYPE, "application/json").body(json.to_owned());
        }
        let mut response = request.send().await.map_err(|error| self.transport_failure(error))?;
        let mut body = Vec::new();
        while let Some(chunk) =
            response.chunk().await.map_err(|error| self.transport_failure(error))?
        {
            if body.len() + chunk.len() > MAX_RESPONSE_BYTES {
                let (server, max_mib) = (&self.server, MAX_RESPONSE_BYTES >> 20);
                return Err(Failure::Permanent(format!(
                    "{server} sent an answer of over {max_mib} MiB"
                )));
            }
            body.extend(chunk);
        }
        if response.status().is_success() {
            Ok(body)
        } else {
            Err(self.status_failure(&response, &body))
        }
    }

    fn transport_failure(&self, error: reqwest::Error) -> Failure {
        Failure::of_transport(&format!("cannot talk to {}", self.server), &error.without_url())
    }

    fn status_failure(&self, response: &Response, body: &[u8]) -> Failure {
        let (status, detail) =
            (response.status(), self.access.redact(String::from_utf8_lossy(body).trim()));
        let message = format!("{} answered {status}: {detail}", self.server);
        let wait = response.headers().get(RETRY_AFTER);
        let wait = wait.and_then(|wait| wait.to_str().ok()?.parse().ok()).map(Duration::from_secs);
        match status.as_u16() {
            401 | 403 => Failure::Denied(format!("{message} (check the API key)")),
            404 => Failure::NotFound(message),
            // Pinecone's monthly allowance does not come back by waiting.
            429 if detail.contains("MONTHLY_LIMIT") => Failure::Permanent(message),
            429 => Failure::Throttled(message, wait),
            408 | 500 | 502 | 503 | 504 => Failure::Transient(message),
            _ => Failure::Permanent(message),
        }
    }
}

/// Reads an answer. The error gives a place and not the text there, which could be anything.
pub fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Error> {
    serde_json::from_slice(body).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        Error::protocol(format!(
            "the server's answer is not as its API describes (at {line}:{column})"
        ))
    })
}
