use std::collections::HashMap;

use serde_json::{Value, json};
use strum::{Display, EnumString, VariantNames};

use super::Discovery;
use super::editing::{next_update, push, retain};
use crate::UnixTime;
use crate::agent::json::{self, DocumentError, Node, Timestamp};
use crate::agent::signed_message::SignedMessage;
use crate::agent::{
    CLOCK_SKEW, Domain, IssueError, Issuer, PublishedKey, Thumbprint, VERSION, signed,
};
use crate::encoding::{Digest, Printable, nfc};
use crate::keys::{self, TrustedKey};

/// Starts the `kid` of an entry that names a key by its thumbprint. An id can be changed in the
/// unsigned discovery document, and a member of our own would break the signature for the
/// reference's Rust SDK.
const THUMBPRINT_PREFIX: &str = "pinproof.thumbprint:";

/// Why something was revoked. Only a compromise also voids a key's endorsements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
#[strum(parse_err_ty = DocumentError, parse_err_fn = DocumentError::unknown_variant::<Self>)]
#[allow(missing_docs, reason = "each name is the word in the format")]
pub enum Reason {
    KeyCompromise,
    AffiliationChanged,
    Superseded,
    CessationOfOperation,
    PrivilegeWithdrawn,
    PolicyViolation,
}

/// The kinds of thing that a list revokes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Revoked {
    /// A credential, by its `jti`.
    Credential,
    /// An agent, by its URN.
    Agent,
    /// A key, by its id.
    Key,
}

impl Revoked {
    const ALL: [Self; 3] = [Self::Credential, Self::Agent, Self::Key];

    /// The names of the array, and of the member that identifies an entry.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Credential => ("revoked_credentials", "jti"),
            Self::Agent => ("revoked_agents", "agent_id"),
            Self::Key => ("revoked_keys", "kid"),
        }
    }
}

/// A domain's revocation list (§8), known to be well-formed.
#[derive(Clone, Debug, PartialEq)]
pub struct Revocations {
    json: Value,
    entity: Domain,
    pub(in crate::agent) updated: Timestamp,
    /// For each kind, the reason for each id. An entry counts whatever its reason or date.
    entries: [HashMap<String, String>; 3],
    /// The key's id, and the signature.
    signature: Option<(String, SignedMessage)>,
    pub(in crate::agent) digest: Digest,
}

impl Revocations {
    /// Where a domain serves the list, unless its discovery document names another place.
    pub const PATH: &str = "/.well-known/agent-identity-revocations.json";
    /// The largest list.
    pub const MAX_BYTES: usize = 1 << 20;

    /// An empty, unsigned list.
    pub fn new(entity: &Domain, now: UnixTime) -> Result<Self, DocumentError> {
        Self::from_json(json!({
            "agentpin_version": VERSION,
            "entity": entity.as_str(),
            "updated_at": now.to_string(),
            "revoked_credentials": [],
            "revoked_agents": [],
            "revoked_keys": [],
        }))
    }

    /// Reads a list.
    pub fn parse(document: &[u8]) -> Result<Self, DocumentError> {
        Self::from_json(json::parse_file(document, Self::MAX_BYTES)?)
    }

    /// The document.
    pub fn to_json(&self) -> &Value {
        &self.json
    }

    /// The domain that it speaks for.
    pub fn entity(&self) -> &Domain {
        &self.entity
    }

    /// When it was last changed.
    pub fn updated_at(&self) -> UnixTime {
        json::unix_time(self.updated)
    }

    /// The id of the key that is said to have signed it.
    pub fn signed_by(&self) -> Option<&str> {
        self.signature.as_ref().map(|(kid, _)| kid.as_str())
    }

    /// The reason for which `id` is revoked, as written, if it is.
    pub fn reason(&self, kind: Revoked, id: &str) -> Option<&str> {
        self.entries[kind as usize].get(id).map(String::as_str)
    }

    /// Whether `key` is revoked, by its id or by its thumbprint.
    pub fn revokes(&self, key: &PublishedKey) -> bool {
        let ids = [&key.kid, &format!("{THUMBPRINT_PREFIX}{}", key.key.thumbprint())];
        ids.into_iter().any(|id| self.reason(Revoked::Key, id).is_some())
    }

    /// Which of a vector key's signatures the list revokes, by its id or by its thumbprint.
    pub fn revokes_vector_key(&self, key: &TrustedKey) -> Option<keys::Revoked> {
        let thumbprint = Thumbprint::of_vector_key(&key.key);
        let names_key = |entry: &&Value| {
            let id = entry["kid"].as_str().unwrap_or_default();
            let named = id.strip_prefix(THUMBPRINT_PREFIX).and_then(|hex| hex.parse().ok());
            nfc(id) == key.kid || named == Some(thumbprint)
        };
        let extent = |entry: &Value| match entry["revoked_at"].as_str().map(str::parse) {
            Some(Ok(time)) if entry["reason"] == "superseded" => keys::Revoked::From(time),
            _ => keys::Revoked::Always,
        };
        self.json["revoked_keys"].as_array()?.iter().filter(names_key).map(extent).min()
    }

    /// The keys that are named by thumbprint, each with its reason.
    pub(in crate::agent) fn thumbprints(&self) -> impl Iterator<Item = (Thumbprint, &str)> {
        let entries = self.entries[Revoked::Key as usize].iter();
        entries.filter_map(|(id, reason)| {
            Some((id.strip_prefix(THUMBPRINT_PREFIX)?.parse().ok()?, &**reason))
        })
    }

    /// Checks that the list belongs with `discovery`, and returns the key whose signature it has.
    pub fn check<'a>(
        &self,
        discovery: &'a Discovery,
        now: UnixTime,
    ) -> Result<Option<&'a PublishedKey>, DocumentError> {
        let error = |member: &str, problem| Err(DocumentError { member: member.into(), problem });
        if self.entity != *discovery.entity() {
            return error("entity", format!("{}, not {}", self.entity, discovery.entity()));
        }
        // A verifier that remembered a date in the future would refuse every honest list until then.
        if self.updated_at().seconds() > now.seconds().saturating_add(CLOCK_SKEW) {
            return error("updated_at", format!("{} is in the future", self.updated_at()));
        }
        let Some((kid, signature)) = &self.signature else { return Ok(None) };
        match discovery.key(kid) {
            Some(key) if signature.is_signed_by(&key.key) => Ok(Some(key)),
            Some(_) => error(
                "signature",
                format!("it does not verify under the key {}", Printable::quoted(kid)),
            ),
            None => error(
                "kid",
                format!("the discovery document has no key {}", Printable::quoted(kid)),
            ),
        }
    }

    /// Adds an entry, in place of any for the same id. The result is unsigned.
    pub fn with(
        &self,
        kind: Revoked,
        id: &str,
        reason: Reason,
        now: UnixTime,
    ) -> Result<Self, DocumentError> {
        let (array, member) = kind.names();
        let mut json = self.next_version(now);
        retain(&mut json, array, |entry| entry[member] != id);
        push(
            &mut json,
            array,
            json!({member: id, "revoked_at": now.to_string(), "reason": reason.to_string()}),
        );
        Self::parse(format!("{json:#}\n").as_bytes())
    }

    /// Revokes the key that `discovery` knows as `kid`, by that id and by its thumbprint.
    pub fn with_key(
        &self,
        discovery: &Discovery,
        kid: &str,
        reason: Reason,
        now: UnixTime,
    ) -> Result<Self, DocumentError> {
        let list = self.with(Revoked::Key, kid, reason, now)?;
        match discovery.thumbprint(kid) {
            Some(key) => list.with(Revoked::Key, &format!("{THUMBPRINT_PREFIX}{key}"), reason, now),
            None => Ok(list),
        }
    }

    /// Revokes a vector key, by its id and by its thumbprint.
    pub fn with_vector_key(
        &self,
        key: &TrustedKey,
        reason: Reason,
        now: UnixTime,
    ) -> Result<Self, DocumentError> {
        let by_thumbprint = format!("{THUMBPRINT_PREFIX}{}", Thumbprint::of_vector_key(&key.key));
        self.with(Revoked::Key, &key.kid, reason, now)?.with(
            Revoked::Key,
            &by_thumbprint,
            reason,
            now,
        )
    }

    /// The list dated `now`, and signed.
    pub fn signed(&self, issuer: &Issuer, now: UnixTime) -> Result<Self, IssueError> {
        let mut json = self.next_version(now);
        json["kid"] = issuer.kid.as_str().into();
        json["signature"] = issuer.sign_member(&signed::revocations(&json))?;
        Ok(Self::parse(format!("{json:#}\n").as_bytes())?)
    }

    pub(super) fn from_json(json: Value) -> Result<Self, DocumentError> {
        let root = Node::root(&json);
        root.get("agentpin_version")?.exactly(VERSION)?;
        // An absent array is empty, so a misspelt one would revoke nothing without a word.
        let is_misspelt = |name: &&String| {
            name.trim().to_lowercase().starts_with("revoked")
                && Revoked::ALL.iter().all(|kind| kind.names().0 != *name)
        };
        if let Some(name) = root.object()?.keys().find(is_misspelt) {
            return Err(root
                .error(format_args!("{} is not one of the three lists", Printable::quoted(name))));
        }
        let mut entries: [HashMap<_, _>; 3] = Default::default();
        for (kind, reasons) in Revoked::ALL.into_iter().zip(&mut entries) {
            let (array, member) = kind.names();
            let entry = |entry: &Node<'_>| {
                Ok((entry.get(member)?.name()?, entry.value["reason"].as_str().map(String::from)))
            };
            for (id, reason) in root.maybe(array, |list| list.list(entry))?.unwrap_or_default() {
                let known: &mut String = reasons.entry(id).or_default();
                if known.parse() != Ok(Reason::KeyCompromise) {
                    *known = reason.unwrap_or_default();
                }
            }
        }
        let signature = root
            .maybe("signature", |text| Ok((root.get("kid")?.name()?, signed::signature(text)?)))?;
        let message = signed::revocations(&json);
        Ok(Self {
            entity: root.get("entity")?.parsed()?,
            updated: root.get("updated_at")?.timestamp()?,
            digest: Digest::of(&message),
            entries,
            signature: signature.map(|(kid, bytes)| (kid, SignedMessage::new(message, bytes))),
            json,
        })
    }

    /// All three arrays are written, since the reference's Rust SDK signs over them.
    fn next_version(&self, now: UnixTime) -> Value {
        let mut json = self.json.clone();
        json["updated_at"] = next_update(self.updated, now);
        for (array, _) in Revoked::ALL.map(Revoked::names) {
            if json[array].is_null() {
                json[array] = json!([]);
            }
        }
        if let Some(members) = json.as_object_mut() {
            members.retain(|name, _| name != "kid" && name != "signature");
        }
        json
    }
}
