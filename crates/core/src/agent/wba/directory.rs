//! Where a signer publishes its keys.

use std::{fmt, str::FromStr};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use sfv::ListEntry;
use url::Url;

use super::verify::Input;
use super::{DIRECTORY_TAG, HttpRequest, PublicKey, base};
use crate::UnixTime;
use crate::agent::json::{self, DocumentError, Node};
use crate::agent::{CLOCK_SKEW, Domain};
use crate::encoding::{Digest, Printable};

const MAX_KEYS: usize = 64;

/// The address of a directory: HTTPS on a DNS name, with no port or user, and less any query or fragment.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DirectoryUrl {
    host: Domain,
    url: String,
}

impl DirectoryUrl {
    /// The usual place on `domain`.
    pub fn of(domain: &Domain) -> Self {
        Self { host: domain.clone(), url: format!("https://{domain}{}", KeyDirectory::PATH) }
    }

    /// The host.
    pub fn host(&self) -> &Domain {
        &self.host
    }

    /// The URL.
    pub fn as_str(&self) -> &str {
        &self.url
    }
}

impl FromStr for DirectoryUrl {
    type Err = DocumentError;

    fn from_str(text: &str) -> Result<Self, DocumentError> {
        let read = || {
            let url = Url::parse(text)
                .ok()
                .filter(|url| url.scheme() == "https" && url.port().is_none())?;
            let host: Domain =
                url.domain().filter(|_| !url.authority().contains('@'))?.parse().ok()?;
            Some(Self { url: format!("https://{host}{}", url.path()), host })
        };
        let problem = "is not an https URL on a DNS name, with no port or user";
        read().ok_or_else(|| {
            DocumentError::whole(format_args!("{} {problem}", Printable::quoted(text)))
        })
    }
}

impl fmt::Display for DirectoryUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url)
    }
}

/// The keys that sign one party's requests.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyDirectory(Vec<Entry>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub(crate) key: PublicKey,
    id: String,
    /// Its `nbf` and `exp`.
    window: (i64, i64),
    /// The `created` and `expires` of the key's own signature over the directory.
    proof: Option<(i64, i64)>,
}

impl Entry {
    fn new(key: PublicKey) -> Self {
        Self { id: key.id(), key, window: (i64::MIN, i64::MAX), proof: None }
    }

    /// `None` for a key that must be skipped.
    fn read(jwk: &Value) -> Option<Self> {
        let entry = Self::new(PublicKey::from_jwk(jwk)?);
        let bound = |name: &str, absent| {
            if jwk[name].is_null() { Some(absent) } else { jwk[name].as_i64() }
        };
        let window = (bound("nbf", i64::MIN)?, bound("exp", i64::MAX)?);
        // Anyone can sign with a key whose private half is published.
        let is_usable = jwk["d"].is_null() && (jwk["kid"].is_null() || jwk["kid"] == entry.id);
        is_usable.then_some(Self { window, ..entry })
    }

    pub(crate) fn is_proved(&self, now: UnixTime) -> bool {
        self.proof.is_some_and(|window| is_in_window(window, now))
    }
}

fn is_in_window((from, until): (i64, i64), now: UnixTime) -> bool {
    from <= now.seconds().saturating_add(CLOCK_SKEW)
        && now.seconds().saturating_sub(CLOCK_SKEW) <= until
}

impl KeyDirectory {
    /// Where a domain serves it, unless its discovery document names other places.
    pub const PATH: &str = "/.well-known/http-message-signatures-directory";
    /// Its `Content-Type`.
    pub const MEDIA_TYPE: &str = "application/http-message-signatures-directory+json";
    /// The largest directory.
    pub const MAX_BYTES: usize = 64 << 10;

    /// A directory of these keys.
    pub fn new(keys: impl IntoIterator<Item = PublicKey>) -> Result<Self, DocumentError> {
        Self::parse(
            Self(keys.into_iter().map(Entry::new).collect()).to_json().to_string().as_bytes(),
        )
    }

    /// Reads a JWK Set. Keys of other kinds, and those whose `kid` is not their thumbprint, are skipped.
    pub fn parse(body: &[u8]) -> Result<Self, DocumentError> {
        let json = json::parse_file(body, Self::MAX_BYTES)?;
        let keys = Node::root(&json)
            .get("keys")?
            .at_most(MAX_KEYS)?
            .list(|jwk| Ok(Entry::read(jwk.value)))?;
        Ok(Self(keys.into_iter().flatten().collect()))
    }

    /// As [`Self::parse`], and notes which keys have signed the response that `host` gave.
    pub fn parse_response<'a>(
        host: &Domain,
        headers: impl IntoIterator<Item = (&'a str, &'a [u8])>,
        body: &[u8],
    ) -> Result<Self, DocumentError> {
        let mut directory = Self::parse(body)?;
        let message = HttpRequest::new("GET", "https", host.as_str(), "/");
        let message =
            headers.into_iter().fold(message, |message, (name, value)| message.header(name, value));
        let digests = base::dictionary(&message, "content-digest").unwrap_or_default();
        let digest = match digests.get("sha-256") {
            Some(ListEntry::Item(item)) => item.bare_item.as_byte_sequence(),
            _ => None,
        };
        if digest != Some(Digest::of(body).as_bytes()) {
            return Ok(directory);
        }
        let covers_host_and_body = |proof: &Input| {
            proof.covers("\"@authority\";req") && proof.covers("\"content-digest\"")
        };
        for proof in Input::all(&message, DIRECTORY_TAG, MAX_KEYS)
            .into_iter()
            .flatten()
            .filter(covers_host_and_body)
        {
            let signer = directory.0.iter_mut().find(|entry| entry.id == proof.key_id);
            if let Some(entry) = signer.filter(|entry| proof.is_signed_by(&entry.key)) {
                entry.proof = Some((proof.created, proof.expires));
            }
        }
        Ok(directory)
    }

    /// The JWK Set.
    pub fn to_json(&self) -> Value {
        json!({"keys": self.0.iter().map(|entry| entry.key.to_jwk()).collect::<Value>()})
    }

    /// The value of the header `Content-Digest` for `body`.
    pub(crate) fn content_digest(body: &[u8]) -> String {
        format!("sha-256=:{}:", STANDARD.encode(Digest::of(body).as_bytes()))
    }

    pub(super) fn find(&self, id: &str, now: UnixTime) -> Option<&Entry> {
        self.0.iter().find(|entry| entry.id == id && is_in_window(entry.window, now))
    }
}
