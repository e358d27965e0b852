use serde_json::{Value, json};

use super::editing::{push, retain};
use super::{Discovery, PublishedKey};
use crate::UnixTime;
use crate::agent::json::{self, DocumentError, Node};
use crate::agent::{Domain, IssueError, Issuer, signed};
use crate::encoding::{Digest, Printable, nfc};
use crate::keys::{KeyRing, Revoked, TrustedKey, jwks};

/// The key ring that a domain publishes for its pins and seals. It is only a claim until
/// [`verify_vector_keys`](crate::agent::verify_vector_keys) accepts it.
#[derive(Clone, Debug, PartialEq)]
pub struct VectorKeys {
    json: Value,
    entity: Domain,
    sequence: u64,
    ring: KeyRing,
    kid: String,
    signature: Vec<u8>,
    message: Vec<u8>,
}

impl VectorKeys {
    /// Where a domain serves it.
    pub const PATH: &str = "/.well-known/vectorpin-keys.json";
    /// The largest document.
    pub const MAX_BYTES: usize = 1 << 20;

    /// Its name in a folder of documents, or beside a bundle.
    pub fn file_name(domain: &Domain) -> String {
        format!("{domain}.vectorpin-keys.json")
    }

    /// A domain's first ring.
    pub fn new(key: &TrustedKey, issuer: &Issuer, now: UnixTime) -> Result<Self, IssueError> {
        let entity = issuer.domain().as_str();
        let json =
            json!({"pinproof_key_ring_version": 1, "entity": entity, "keys": [jwks::jwk(key)]});
        Self::sign(json, 1, issuer, now)
    }

    /// Reads a document.
    pub fn parse(document: &[u8]) -> Result<Self, DocumentError> {
        let json = json::parse_file(document, Self::MAX_BYTES)?;
        let root = Node::root(&json);
        root.check_version("pinproof_key_ring_version")?;
        root.get("updated_at")?.timestamp()?;
        let keys = root.get("keys")?;
        let ring = jwks::read(&json!({"keys": keys.value}).to_string());
        Ok(Self {
            entity: root.get("entity")?.parsed()?,
            sequence: root.get("sequence")?.count(1)?,
            ring: ring.map_err(|error| keys.error(error))?,
            kid: root.get("kid")?.name()?,
            signature: signed::signature(&root.get("signature")?)?,
            message: signed::vector_keys(&json)?,
            json,
        })
    }

    /// The document.
    pub fn to_json(&self) -> &Value {
        &self.json
    }

    /// The domain that it speaks for.
    pub fn entity(&self) -> &Domain {
        &self.entity
    }

    /// Its number, which grows with each edit.
    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    /// The keys that it lists, unverified and with no regard to the revocation list.
    pub fn unverified_ring(&self) -> &KeyRing {
        &self.ring
    }

    /// The id of the AgentPin key that is said to have signed it.
    pub fn signed_by(&self) -> &str {
        &self.kid
    }

    /// The bytes that the signature is over.
    pub fn signed_bytes(&self) -> &[u8] {
        &self.message
    }

    /// Checks that the ring belongs with `discovery`, and that a key listed there signed it.
    pub fn check(&self, discovery: &Discovery) -> Result<(), DocumentError> {
        let kid = Printable::quoted(&self.kid);
        let (member, problem) = match discovery.key(&self.kid) {
            _ if self.entity != *discovery.entity() => {
                ("entity", format!("{}, not {}", self.entity, discovery.entity()))
            }
            Some(key) if self.is_signed_by(key) => return Ok(()),
            Some(_) => ("signature", format!("it does not verify under the key {kid}")),
            None => ("kid", format!("the discovery document has no key {kid}")),
        };
        Err(DocumentError { member: member.into(), problem })
    }

    /// The next ring, with `key` added.
    pub fn with_key(
        &self,
        key: &TrustedKey,
        issuer: &Issuer,
        now: UnixTime,
    ) -> Result<Self, IssueError> {
        let mut json = self.json.clone();
        push(&mut json, "keys", jwks::jwk(key));
        Self::sign(json, self.sequence + 1, issuer, now)
    }

    /// The next ring, without the key `kid`.
    pub fn without_key(
        &self,
        kid: &str,
        issuer: &Issuer,
        now: UnixTime,
    ) -> Result<Self, IssueError> {
        let mut json = self.json.clone();
        retain(&mut json, "keys", |jwk| !has_id(jwk, kid));
        Self::sign(json, self.sequence + 1, issuer, now)
    }

    /// The next ring, in which the key `kid` is marked as revoked, so that an edited list cannot bring it back.
    pub fn with_revoked(
        &self,
        kid: &str,
        revoked: Revoked,
        issuer: &Issuer,
        now: UnixTime,
    ) -> Result<Self, IssueError> {
        let mut json = self.json.clone();
        if let Some(key) = self.ring.get(kid) {
            let revoked = Some(key.revoked.map_or(revoked, |earlier| earlier.min(revoked)));
            let mark = &jwks::jwk(&TrustedKey { revoked, ..key.clone() })["revoked"];
            let listed = json["keys"].as_array_mut().into_iter().flatten();
            listed.filter(|jwk| has_id(jwk, kid)).for_each(|jwk| jwk["revoked"] = mark.clone());
        }
        Self::sign(json, self.sequence + 1, issuer, now)
    }

    /// The next ring, with the same keys.
    pub fn signed(&self, issuer: &Issuer, now: UnixTime) -> Result<Self, IssueError> {
        Self::sign(self.json.clone(), self.sequence + 1, issuer, now)
    }

    fn sign(
        mut json: Value,
        sequence: u64,
        issuer: &Issuer,
        now: UnixTime,
    ) -> Result<Self, IssueError> {
        json["sequence"] = sequence.into();
        json["updated_at"] = now.to_string().into();
        json["kid"] = issuer.kid().into();
        json["signature"] = issuer.sign_member(&signed::vector_keys(&json)?)?;
        Ok(Self::parse(format!("{json:#}\n").as_bytes())?)
    }

    pub(in crate::agent) fn is_signed_by(&self, key: &PublishedKey) -> bool {
        key.key.accepts(&self.message, &self.signature)
    }

    pub(in crate::agent) fn digest(&self) -> Digest {
        Digest::of(&self.message)
    }
}

fn has_id(jwk: &Value, kid: &str) -> bool {
    jwk["kid"].as_str().map(nfc) == Some(nfc(kid))
}
