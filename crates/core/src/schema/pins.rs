//! The keys that a verifier has seen sign each tool, and those that it has seen revoked.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Tool, Verified};
use crate::agent::Domain;
use crate::encoding::document::{Node, parse_file};
use crate::encoding::{Digest, DocumentError};

/// A verifier's pin state. It is stored as a pin file, which the Python reference reads too, and a state file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pins {
    /// By `TOOL@DOMAIN`.
    pub(super) keys: BTreeMap<String, Digest>,
    revoked: BTreeMap<String, BTreeSet<Digest>>,
}

impl Pins {
    /// The largest of either file.
    pub const MAX_BYTES: usize = 64 << 20;

    /// Reads a pin file: an object of fingerprints, or the Rust reference's array.
    pub fn parse(file: &[u8]) -> Result<Self, DocumentError> {
        if file.starts_with(b"SQLite format 3") {
            return Err(DocumentError::whole(
                "it is an SQLite database, and pins are kept in JSON; name a new file",
            ));
        }
        let json = parse_file(file, Self::MAX_BYTES)?;
        let entry = |tool: &Node<'_>| {
            let keys = tool.get("pinned_keys")?;
            let [key] = keys.list(|key| key.get("fingerprint")?.parsed())?[..] else {
                return Err(keys.error("a tool has one key"));
            };
            Ok((format!("{}@{}", tool.get("tool_id")?.text()?, tool.get("domain")?.text()?), key))
        };
        let keys = match Node::root(&json) {
            root if json.is_array() => root.list(entry)?,
            root => root.members(Node::parsed)?.into_iter().collect(),
        };
        // A pin that was stored under another spelling of its domain still holds.
        let normal = |(name, key): (String, Digest)| {
            let parts = name
                .rsplit_once('@')
                .and_then(|(tool, domain)| Some((tool, domain.parse::<Domain>().ok()?)));
            (parts.map(|(tool, domain)| format!("{tool}@{domain}")).unwrap_or(name), key)
        };
        Ok(Self { keys: keys.into_iter().map(normal).collect(), revoked: BTreeMap::new() })
    }

    /// Adds what a state file holds.
    pub fn with_state(self, file: &[u8]) -> Result<Self, DocumentError> {
        let json = parse_file(file, Self::MAX_BYTES)?;
        let root = Node::root(&json);
        root.check_version("pinproof_schema_state")?;
        let revoked = root
            .get("revoked")?
            .members(|keys| Ok(keys.list(Node::parsed)?.into_iter().collect()))?;
        Ok(Self { revoked, ..self })
    }

    /// The pin file.
    pub fn pins_json(&self) -> Value {
        json!(self.keys)
    }

    /// The state file.
    pub fn state_json(&self) -> Value {
        json!({"pinproof_schema_state": 1, "revoked": self.revoked})
    }

    /// Pins the key that `verified` was signed by, as when a person has accepted it, unless the tool's
    /// domain has only other keys pinned.
    pub fn pin(&mut self, tool: &Tool, verified: &Verified) {
        let pinned = self.of_domain(tool.domain());
        if pinned.is_empty() || pinned.contains(&verified.key()) {
            self.keys.entry(tool.to_string()).or_insert(verified.key());
        }
    }

    pub(super) fn of_domain(&self, domain: &Domain) -> Vec<Digest> {
        let suffix = format!("@{domain}");
        self.keys.iter().filter(|(name, _)| name.ends_with(&suffix)).map(|(_, key)| *key).collect()
    }

    /// Past the limit, only relevant keys are kept, so that a domain cannot fill the file.
    pub(super) fn remember_revoked(
        &mut self,
        domain: &Domain,
        keys: impl Iterator<Item = Digest>,
        is_relevant: impl Fn(&Digest) -> bool,
    ) {
        const PER_DOMAIN: usize = 100;
        for key in keys {
            let known = self.revoked.entry(domain.to_string()).or_default();
            if known.len() < PER_DOMAIN || is_relevant(&key) {
                known.insert(key);
            }
        }
    }

    pub(super) fn is_revoked(&self, domain: &Domain, key: &Digest) -> bool {
        self.revoked.get(domain.as_str()).is_some_and(|all| all.contains(key))
    }

    /// Forgets the keys of the tools of `domain`, and says how many pins there were. Revocations stay.
    pub fn unpin(&mut self, domain: &Domain) -> usize {
        let suffix = format!("@{domain}");
        self.keys.extract_if(.., |name, _| name.ends_with(&suffix)).count()
    }
}
