//! Asks an authority for a token over HTTP (RFC 3161 §3.4).

use std::error::Error;
use std::fmt::{self, Display};
use std::iter::successors;
use std::str::FromStr;
use std::time::Duration;

use pinproof_core::encoding::Printable;
use pinproof_io::tls::rustls::{self, ClientConfig, RootCertStore};
use pinproof_io::{is_loopback, tls};
use reqwest::header::{CONTENT_TYPE, HeaderName, LOCATION};
use reqwest::{Client, Response, StatusCode, redirect};
use url::Url;
use x509_cert::der::asn1::{Int, OctetString};
use x509_cert::der::{self, Any, Encode};
use x509_cert::spki::AlgorithmIdentifier;
use x509_tsp::{MessageImprint, TimeStampReq, TspVersion};

use crate::signature::SHA_256;
use crate::{Imprint, Rejection, Token};

/// For the whole exchange, so that an answer which trickles in also ends.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Where an authority takes requests. Only its origin is displayed, since the rest may hold a password.
#[derive(Clone)]
pub struct AuthorityUrl(Url);

/// Text that is not an [`AuthorityUrl`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a timestamp authority's URL starts with http:// or https://, and names a host")]
#[non_exhaustive]
pub struct UrlError;

impl FromStr for AuthorityUrl {
    type Err = UrlError;

    fn from_str(text: &str) -> Result<Self, UrlError> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self).ok_or(UrlError)
    }
}

impl Display for AuthorityUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.origin().ascii_serialization())
    }
}

/// Why an authority gave no token. The message is safe to show in a terminal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum FetchError {
    #[error("{}", Printable::new(.0))]
    Request(String),
    #[error("it gave no whole answer within {} seconds", TIMEOUT.as_secs())]
    Timeout,
    #[error("it redirects to {}, and redirects are not followed", Printable::quoted(.0).cut(200))]
    Redirect(String),
    #[error("it answered with HTTP status {0}")]
    Status(StatusCode),
    #[error("it answered with {}, and not with a timestamp", Printable::quoted(.0).cut(100))]
    ContentType(String),
    #[error("its answer is refused: {0}")]
    Answer(Rejection),
}

/// Gets a fresh token for `imprint`. Only the hash and a nonce are sent. The token is not yet verified.
pub async fn fetch(authority: &AuthorityUrl, imprint: &Imprint) -> Result<Token, FetchError> {
    let mut nonce = *pinproof_io::random::<16>().map_err(cannot_ask)?;
    // Positive and with no leading zero, so that these bytes are the integer's only DER.
    nonce[0] = (nonce[0] & 0x3f) | 0x40;
    let request = client(&authority.0)?
        .post(authority.0.clone())
        .header(CONTENT_TYPE, "application/timestamp-query")
        .body(query(imprint, &nonce).map_err(cannot_ask)?);
    let token = read(request.send().await.map_err(failed)?).await?;
    if token.imprint() != imprint {
        return Err(FetchError::Answer(Rejection::OtherImprint));
    }
    if token.nonce() != Some(&nonce[..]) {
        return Err(FetchError::Answer(Rejection::OtherNonce));
    }
    Ok(token)
}

fn query(imprint: &Imprint, nonce: &[u8]) -> der::Result<Vec<u8>> {
    let message_imprint = MessageImprint {
        hash_algorithm: AlgorithmIdentifier { oid: SHA_256, parameters: Some(Any::null()) },
        hashed_message: OctetString::new(imprint.to_vec())?,
    };
    let request = TimeStampReq {
        version: TspVersion::V1,
        message_imprint,
        req_policy: None,
        nonce: Some(Int::new(nonce)?),
        cert_req: true,
        extensions: None,
    };
    request.to_der()
}

fn client(url: &Url) -> Result<Client, FetchError> {
    let tls = match tls::client(Vec::new()) {
        // Many authorities use plain HTTP, which must work on a system that has no root certificates.
        Err(_) if url.scheme() == "http" => trusting_nobody(),
        tls => tls,
    };
    let mut client = Client::builder()
        .user_agent(concat!("pinproof/", env!("CARGO_PKG_VERSION")))
        .tls_backend_preconfigured(tls.map_err(cannot_ask)?)
        .redirect(redirect::Policy::none())
        .timeout(TIMEOUT);
    if url.host_str().is_some_and(is_loopback) {
        client = client.no_proxy();
    }
    client.build().map_err(failed)
}

fn trusting_nobody() -> Result<ClientConfig, rustls::Error> {
    let builder = ClientConfig::builder_with_provider(tls::provider());
    let builder = builder.with_safe_default_protocol_versions()?;
    Ok(builder.with_root_certificates(RootCertStore::empty()).with_no_client_auth())
}

async fn read(mut response: Response) -> Result<Token, FetchError> {
    match (response.status(), header(&response, &LOCATION)) {
        (status, Some(target)) if status.is_redirection() => {
            return Err(FetchError::Redirect(target));
        }
        (status, _) if !status.is_success() => return Err(FetchError::Status(status)),
        _ => {}
    }
    let mut body = Vec::new();
    while body.len() <= Token::MAX_BYTES
        && let Some(chunk) = response.chunk().await.map_err(failed)?
    {
        body.extend_from_slice(&chunk);
    }
    // Authorities label a token in several ways, so the label only explains an answer that is none.
    Token::parse(body).map_err(|why| match (why, header(&response, &CONTENT_TYPE)) {
        (Rejection::Malformed(_), Some(kind)) if !kind.starts_with("application/timestamp") => {
            FetchError::ContentType(kind)
        }
        (why, _) => FetchError::Answer(why),
    })
}

fn header(response: &Response, name: &HeaderName) -> Option<String> {
    response.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into())
}

fn cannot_ask(cause: impl Display) -> FetchError {
    FetchError::Request(cause.to_string())
}

/// The innermost cause, since the outer ones only say that a request failed.
fn failed(error: reqwest::Error) -> FetchError {
    if error.is_timeout() {
        return FetchError::Timeout;
    }
    let error = error.without_url();
    let innermost = successors(error.source(), |cause| (*cause).source()).last();
    innermost.map_or_else(|| cannot_ask(&error), cannot_ask)
}
