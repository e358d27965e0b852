//! Where a signer publishes its keys.

use std::hash::{Hash, Hasher};
use std::{fmt, str::FromStr};

use serde_json::{Value, json};
use url::Url;

use super::body::Body;
use super::verify::Input;
use super::{DIRECTORY_TAG, HttpRequest, PublicKey};
use crate::UnixTime;
use crate::agent::json::{self, DocumentError, Node};
use crate::agent::{CLOCK_SKEW, Domain};
use crate::encoding::Printable;

const MAX_KEYS: usize = 64;

/// The address of a directory: HTTPS on a DNS name, with no port or user, and less any fragment. A bare origin
/// stands for the usual place on it, and is equal to that.
#[derive(Clone, Debug)]
pub struct DirectoryUrl {
    host: Domain,
    location: String,
    /// Whether it was given as an origin, and so is sent as one.
    pub(super) is_origin: bool,
}

impl DirectoryUrl {
    /// The usual place on `domain`.
    pub fn of(domain: &Domain) -> Self {
        let location = format!("https://{domain}{}", KeyDirectory::PATH);
        Self { host: domain.clone(), location, is_origin: true }
    }

    /// A `jwks_uri`, to which no path is ever added.
    pub(super) fn exactly(text: &str) -> Result<Self, DocumentError> {
        let read = || {
            let url = Url::parse(text)
                .ok()
                .filter(|url| url.scheme() == "https" && url.port().is_none())?;
            let host: Domain =
                url.domain().filter(|_| !url.authority().contains('@'))?.parse().ok()?;
            let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
            let location = format!("https://{host}{}{query}", url.path());
            Some(Self { host, location, is_origin: false })
        };
        let problem = "is not an https URL on a DNS name, with no port or user";
        read().ok_or_else(|| {
            DocumentError::whole(format_args!("{} {problem}", Printable::quoted(text)))
        })
    }

    /// The host.
    pub fn host(&self) -> &Domain {
        &self.host
    }

    /// The URL less its query, which is what a signer is known by.
    pub fn as_str(&self) -> &str {
        self.location.split('?').next().unwrap_or_default()
    }

    /// The URL to fetch.
    pub fn location(&self) -> &str {
        &self.location
    }

    pub(super) fn is_well_known(&self) -> bool {
        *self == Self::of(&self.host)
    }
}

impl PartialEq for DirectoryUrl {
    fn eq(&self, other: &Self) -> bool {
        self.location == other.location
    }
}

impl Eq for DirectoryUrl {}

impl Hash for DirectoryUrl {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.location.hash(state);
    }
}

impl FromStr for DirectoryUrl {
    type Err = DocumentError;

    fn from_str(text: &str) -> Result<Self, DocumentError> {
        let url = Self::exactly(text)?;
        let origin = format!("https://{}/", url.host);
        Ok(if url.location == origin { Self::of(&url.host) } else { url })
    }
}

impl fmt::Display for DirectoryUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The keys that sign one party's requests.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyDirectory {
    entries: Vec<Entry>,
    /// Whether a server gave it, as opposed to a file.
    is_served: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub(crate) key: PublicKey,
    id: String,
    /// Whether it has a `kid` that is not its id.
    has_label: bool,
    /// Its `nbf` and `exp`.
    window: (i64, i64),
    /// The `created` and `expires` of the key's own signature over the directory.
    proof: Option<(i64, i64)>,
}

impl Entry {
    fn new(key: PublicKey) -> Self {
        Self { id: key.id(), key, has_label: false, window: (i64::MIN, i64::MAX), proof: None }
    }

    /// `None` for a key that must be skipped.
    fn read(jwk: &Value) -> Option<Self> {
        let entry = Self::new(PublicKey::from_jwk(jwk)?);
        let bound = |name: &str, absent| {
            if jwk[name].is_null() { Some(absent) } else { jwk[name].as_i64() }
        };
        let window = (bound("nbf", i64::MIN)?, bound("exp", i64::MAX)?);
        let has_label = !jwk["kid"].is_null() && jwk["kid"] != entry.id;
        // Anyone can sign with a key whose private half is published.
        jwk["d"].is_null().then_some(Self { window, has_label, ..entry })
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
        let unchecked =
            Self { entries: keys.into_iter().map(Entry::new).collect(), is_served: false };
        Self::parse(unchecked.to_json().to_string().as_bytes())
    }

    /// Reads a JWK Set. Keys of other kinds are skipped. A key is known by its thumbprint, never by its `kid`.
    pub fn parse(body: &[u8]) -> Result<Self, DocumentError> {
        let json = json::parse_file(body, Self::MAX_BYTES)?;
        let keys = Node::root(&json)
            .get("keys")?
            .at_most(MAX_KEYS)?
            .list(|jwk| Ok(Entry::read(jwk.value)))?;
        Ok(Self { entries: keys.into_iter().flatten().collect(), is_served: false })
    }

    /// As [`Self::parse`], and notes which keys have signed the response that `host` gave.
    pub fn parse_response<'a>(
        host: &Domain,
        headers: impl IntoIterator<Item = (&'a str, &'a [u8])>,
        body: &[u8],
    ) -> Result<Self, DocumentError> {
        let mut directory = Self { is_served: true, ..Self::parse(body)? };
        let message = HttpRequest::new("GET", "https", host.as_str(), "/");
        let message =
            headers.into_iter().fold(message, |message, (name, value)| message.header(name, value));
        if !Body::new(body).matches(&message) {
            return Ok(directory);
        }
        let covers_host_and_body = |proof: &Input| {
            proof.covers("\"@authority\";req") && proof.covers("\"content-digest\"")
        };
        for proof in Input::all(&message, DIRECTORY_TAG, MAX_KEYS)
            .into_iter()
            .filter_map(|(_, proof)| proof.ok())
            .filter(covers_host_and_body)
        {
            let signer = directory.entries.iter_mut().find(|entry| entry.id == proof.key_id);
            if let Some(entry) = signer.filter(|entry| proof.is_signed_by(&entry.key)) {
                entry.proof = Some((proof.created, proof.expires));
            }
        }
        Ok(directory)
    }

    /// The JWK Set.
    pub fn to_json(&self) -> Value {
        json!({"keys": self.entries.iter().map(|entry| entry.key.to_jwk()).collect::<Value>()})
    }

    /// `url` is where it is from. Only the usual place reserves `kid` for the thumbprint.
    pub(super) fn find(
        &self,
        id: &str,
        url: Option<&DirectoryUrl>,
        now: UnixTime,
    ) -> Option<&Entry> {
        let allows_labels = !(self.is_served && url.is_some_and(DirectoryUrl::is_well_known));
        self.entries.iter().find(|entry| {
            entry.id == id && is_in_window(entry.window, now) && (allows_labels || !entry.has_label)
        })
    }
}
