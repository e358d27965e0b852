//! What a domain publishes about the key for its tools. None of it is signed.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;
use url::Url;

use super::Rejection;
use crate::UnixTime;
use crate::agent::{Domain, KeyError, PublicKey};
use crate::encoding::document::{Node, parse_file};
use crate::encoding::{Digest, DocumentError, decode_text};

/// An HTTPS URL on a domain, with no port, user or fragment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    domain: Domain,
    url: String,
}

impl Location {
    /// Where `domain` keeps its [`Discovery`] document.
    pub fn of(domain: &Domain) -> Self {
        Self { domain: domain.clone(), url: format!("https://{domain}{}", Discovery::PATH) }
    }

    /// Its host.
    pub fn domain(&self) -> &Domain {
        &self.domain
    }

    /// The URL.
    pub fn as_str(&self) -> &str {
        &self.url
    }
}

impl std::str::FromStr for Location {
    type Err = DocumentError;

    fn from_str(text: &str) -> Result<Self, DocumentError> {
        let is_plain = |url: &Url| {
            url.scheme() == "https"
                && url.authority() == url.host_str().unwrap_or_default()
                && url.fragment().is_none()
        };
        let url = Url::parse(text).ok().filter(is_plain);
        let location =
            url.and_then(|url| Some(Self { domain: url.domain()?.parse().ok()?, url: url.into() }));
        location.ok_or_else(|| {
            DocumentError::whole("not an https URL on a domain, with no port or user")
        })
    }
}

/// `schemapin.json`: one key, and those that are revoked.
#[derive(Clone, Debug)]
pub struct Discovery {
    key: Result<PublicKey, KeyError>,
    pub(super) developer: Option<String>,
    revoked: BTreeSet<Digest>,
    revocation_endpoint: Option<Location>,
    /// That of the bundle that it came in.
    pub(super) expires_at: Option<UnixTime>,
}

impl Discovery {
    /// Where it is served.
    pub const PATH: &str = "/.well-known/schemapin.json";
    /// The largest file.
    pub const MAX_BYTES: usize = 1 << 20;

    /// The text of a new document.
    pub fn write(
        key: &PublicKey,
        developer: &str,
        contact: Option<&str>,
        version: &str,
    ) -> Result<String, KeyError> {
        let mut json = json!({"schema_version": version, "developer_name": developer, "public_key_pem": key.to_pem()?, "revoked_keys": []});
        if let Some(contact) = contact {
            json["contact"] = contact.into();
        }
        Ok(format!("{json:#}\n"))
    }

    /// Reads its file. A key that cannot be used is reported when a schema is verified.
    pub fn parse(file: &[u8]) -> Result<Self, DocumentError> {
        Self::read(&Node::root(&parse_file(file, Self::MAX_BYTES)?))
    }

    /// Reads a file that is to be published, whose key must be usable and which must hold no private one.
    pub fn parse_for_publishing(file: &[u8]) -> Result<Self, DocumentError> {
        if decode_text(file).is_ok_and(|text| text.contains("PRIVATE KEY-----")) {
            return Err(DocumentError::whole(
                "it holds a private key, which must never be published",
            ));
        }
        let document = Self::parse(file)?;
        document.key().map_err(DocumentError::whole)?;
        Ok(document)
    }

    /// The key that signs the domain's tools.
    pub(crate) fn key(&self) -> Result<&PublicKey, Rejection> {
        self.key.as_ref().map_err(|error| Rejection::Key(error.clone()))
    }

    /// Where there are more revocations.
    pub fn revocation_endpoint(&self) -> Option<&Location> {
        self.revocation_endpoint.as_ref()
    }

    pub(super) fn read(root: &Node<'_>) -> Result<Self, DocumentError> {
        let revoked = root.maybe("revoked_keys", |list| list.list(fingerprint))?;
        Ok(Self {
            key: PublicKey::from_pem(root.get("public_key_pem")?.text()?.as_bytes()),
            developer: root.maybe("developer_name", |node| node.text().map(String::from))?,
            revoked: revoked.into_iter().flatten().collect(),
            revocation_endpoint: root.maybe("revocation_endpoint", Node::parsed)?,
            expires_at: None,
        })
    }
}

/// A revocation that was typed in another case must still count.
fn fingerprint(node: &Node<'_>) -> Result<Digest, DocumentError> {
    node.text()?.trim().to_ascii_lowercase().parse().map_err(|error| node.error(error))
}

/// A list of revoked keys that stands apart from the discovery document.
#[derive(Clone, Debug)]
pub struct Revocations {
    pub(super) domain: Domain,
    pub(super) keys: Vec<Digest>,
}

impl Revocations {
    /// Where `agentpin-server` serves it.
    pub const PATH: &str = "/.well-known/schemapin-revocations.json";
    /// The largest file.
    pub const MAX_BYTES: usize = Discovery::MAX_BYTES;

    /// Reads its file. Dates and reasons decide nothing.
    pub fn parse(file: &[u8]) -> Result<Self, DocumentError> {
        Self::read(&Node::root(&parse_file(file, Self::MAX_BYTES)?))
    }

    /// Checks that it is the list of `domain`.
    pub fn check(&self, domain: &Domain) -> Result<(), DocumentError> {
        match &self.domain {
            own if own == domain => Ok(()),
            other => {
                Err(DocumentError::whole(format_args!("the revocation list is that of {other}")))
            }
        }
    }

    pub(super) fn read(root: &Node<'_>) -> Result<Self, DocumentError> {
        let keys =
            root.get("revoked_keys")?.list(|entry| fingerprint(&entry.get("fingerprint")?))?;
        Ok(Self { domain: root.get("domain")?.parsed()?, keys })
    }
}

/// What one source has for a domain.
#[derive(Clone, Debug)]
pub struct Published {
    /// Its discovery document.
    pub discovery: Arc<Discovery>,
    /// Its list, from the same source.
    pub revocations: Option<Arc<Revocations>>,
}

impl Published {
    pub(super) fn revoked(&self) -> impl Iterator<Item = Digest> {
        self.discovery
            .revoked
            .iter()
            .chain(self.revocations.iter().flat_map(|list| &list.keys))
            .copied()
    }
}
