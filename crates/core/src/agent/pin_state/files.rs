//! The two files that hold a [`PinState`]: the reference's pin file, and a state file of our own.

use serde_json::{Value, json};

use super::{History, NewestRing, PinState, PinnedKey};
use crate::agent::json::{self, DocumentError, Node};
use crate::agent::{Domain, Thumbprint};
use crate::keys::Revoked;

impl PinState {
    /// The largest pin or state file.
    pub const MAX_BYTES: usize = 256 << 20;

    /// Reads a pin file. Records whose domains normalise alike are merged.
    pub fn parse_pins(file: &[u8]) -> Result<Self, DocumentError> {
        let mut pin_state = Self::default();
        Node::root(&json::parse_file(file, Self::MAX_BYTES)?).list(|record| {
            let keys = record.get("pinned_keys")?.list(PinnedKey::read)?;
            match record.get("domain")?.text()?.parse() {
                Ok(domain) => pin_state.pins.entry(domain).or_default().extend(keys),
                Err(_) => pin_state.unparsed_pins.push(record.value.clone()),
            }
            Ok(())
        })?;
        Ok(pin_state)
    }

    /// Adds what the state file holds.
    pub fn with_state(mut self, file: &[u8]) -> Result<Self, DocumentError> {
        let json = json::parse_file(file, Self::MAX_BYTES)?;
        let root = Node::root(&json);
        root.check_version("pinproof_state_version")?;
        let record = |node: &Node<'_>| Ok((node.get("domain")?.parsed()?, History::read(node)?));
        let records = root.get("domains")?.list(record)?.into_iter();
        self.histories.extend(records.map(|(domain, history)| (domain, Box::new(history))));
        Ok(self)
    }

    /// The pin file, which the reference SDKs read too.
    pub fn pins_json(&self) -> Value {
        let record = |(domain, keys): (&Domain, &[PinnedKey])| json!({"domain": domain.as_str(), "pinned_keys": keys.iter().map(PinnedKey::to_json).collect::<Value>()});
        self.pins().map(record).chain(self.unparsed_pins.iter().cloned()).collect()
    }

    /// The state file.
    pub fn state_json(&self) -> Value {
        let domains: Value =
            self.histories.iter().map(|(domain, history)| history.to_json(domain)).collect();
        json!({"pinproof_state_version": 1, "domains": domains})
    }
}

impl PinnedKey {
    fn read(node: &Node<'_>) -> Result<Self, DocumentError> {
        Ok(Self {
            kid: node.get("kid")?.text()?.into(),
            thumbprint: node.get("public_key_hash")?.parsed()?,
            first_seen: node.get("first_seen")?.name()?,
            last_seen: node.get("last_seen")?.name()?,
            trust_level: node.maybe("trust_level", Node::name)?.unwrap_or_else(|| "tofu".into()),
        })
    }

    fn to_json(&self) -> Value {
        json!({
            "kid": self.kid,
            "public_key_hash": self.thumbprint.to_string(),
            "first_seen": self.first_seen,
            "last_seen": self.last_seen,
            "trust_level": self.trust_level,
        })
    }
}

impl History {
    fn read(node: &Node<'_>) -> Result<Self, DocumentError> {
        let list = |list: &Node<'_>| {
            Ok((list.get("updated_at")?.timestamp()?, list.get("hash")?.parsed()?))
        };
        let revoked =
            |key: &Node<'_>| Ok((key.get("key")?.parsed()?, key.get("compromised")?.flag()?));
        let endorsed = |key: &Node<'_>| {
            Ok((key.get("key")?.parsed()?, key.get("rests_on")?.list(Node::parsed)?))
        };
        let ring = |ring: &Node<'_>| {
            let (hash, signer) = (ring.get("hash")?.parsed()?, ring.get("signer")?.parsed()?);
            Ok(NewestRing { sequence: ring.get("sequence")?.count(1)?, hash, signer })
        };
        let vector_key = |key: &Node<'_>| {
            let revoked = key.maybe("from", Node::parsed)?.map_or(Revoked::Always, Revoked::From);
            Ok((key.get("key")?.parsed()?, revoked))
        };
        let vector_keys = node.maybe("revoked_vector_keys", |keys| keys.list(vector_key))?;
        Ok(Self {
            newest_ring: node.maybe("newest_vector_keys", ring)?,
            revoked_vector_keys: vector_keys.into_iter().flatten().collect(),
            newest_list: node.maybe("newest_list", list)?,
            has_signed_lists: node.get("signs_lists")?.flag()?,
            revoked_keys: node.get("revoked_keys")?.list(revoked)?.into_iter().collect(),
            endorsers: node.get("endorsed_keys")?.list(endorsed)?.into_iter().collect(),
        })
    }

    fn to_json(&self, domain: &Domain) -> Value {
        let list = self.newest_list.map(|(date, hash)| json!({"updated_at": json::format_timestamp(date), "hash": hash.to_string()}));
        let revoked = |(key, compromised): (&Thumbprint, _)| json!({"key": key.to_string(), "compromised": compromised});
        let endorsed = |(key, endorsers): (&Thumbprint, &Vec<Thumbprint>)| json!({"key": key.to_string(), "rests_on": endorsers.iter().map(ToString::to_string).collect::<Value>()});
        let vector_key = |(key, revoked): (&Thumbprint, &Revoked)| match revoked {
            Revoked::Always => json!({"key": key.to_string(), "from": null}),
            Revoked::From(time) => json!({"key": key.to_string(), "from": time.to_string()}),
        };
        let mut record = json!({
            "domain": domain.as_str(),
            "newest_list": list,
            "signs_lists": self.has_signed_lists,
            "revoked_keys": self.revoked_keys.iter().map(revoked).collect::<Value>(),
            "endorsed_keys": self.endorsers.iter().map(endorsed).collect::<Value>(),
        });
        if let Some(NewestRing { sequence, hash, signer }) = self.newest_ring {
            record["newest_vector_keys"] =
                json!({"sequence": sequence, "hash": hash, "signer": signer.to_string()});
        }
        if !self.revoked_vector_keys.is_empty() {
            record["revoked_vector_keys"] =
                self.revoked_vector_keys.iter().map(vector_key).collect();
        }
        record
    }
}
