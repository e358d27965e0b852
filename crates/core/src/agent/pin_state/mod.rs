//! What a verifier remembers of each domain, so that the domain cannot take it back.

mod files;

use std::collections::BTreeMap;

use super::json::Timestamp;
use super::{Domain, PublishedKey, Thumbprint};
use crate::UnixTime;
use crate::encoding::Digest;
use crate::keys::Revoked;

/// Pinned keys, and the revocations that have been seen. It starts empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PinState {
    pub(super) pins: BTreeMap<Domain, Vec<PinnedKey>>,
    /// Boxed, so that the copy of a [part](Self::part) needs only small allocations.
    pub(super) histories: BTreeMap<Domain, Box<History>>,
    /// Records of the pin file whose domain is no DNS name. They are kept, and never match.
    unparsed_pins: Vec<serde_json::Value>,
}

/// A key that a domain is known by.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PinnedKey {
    /// The key's id when it was pinned. Matching goes by thumbprint alone.
    pub kid: String,
    /// The key.
    pub thumbprint: Thumbprint,
    /// When it was pinned, as the pin file has it.
    pub first_seen: String,
    /// When it last signed an accepted credential.
    pub(crate) last_seen: String,
    /// `tofu`, `verified` or `pinned`.
    pub trust_level: String,
}

/// What the reference's pin file has no room for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct History {
    /// The date and hash of the newest revocation list, if the domain has ever shown one.
    pub(crate) newest_list: Option<(Timestamp, Digest)>,
    pub(crate) has_signed_lists: bool,
    /// Each revoked key, and whether it was compromised.
    pub(crate) revoked_keys: BTreeMap<Thumbprint, bool>,
    /// For each key that was pinned by endorsement, the keys in its chain of endorsers.
    pub(crate) endorsers: BTreeMap<Thumbprint, Vec<Thumbprint>>,
    pub(crate) newest_ring: Option<NewestRing>,
    pub(crate) revoked_vector_keys: BTreeMap<Thumbprint, Revoked>,
}

/// The newest vector key ring that a domain has shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct NewestRing {
    pub(crate) sequence: u64,
    pub(crate) hash: Digest,
    pub(crate) signer: Thumbprint,
}

impl History {
    /// Whether `key` was compromised, or has a compromised key in its chain of endorsers.
    pub(crate) fn is_void(&self, key: Thumbprint) -> bool {
        self.is_compromised(key)
            || self
                .endorsers
                .get(&key)
                .is_some_and(|keys| keys.iter().any(|&key| self.is_compromised(key)))
    }

    pub(crate) fn is_compromised(&self, key: Thumbprint) -> bool {
        self.revoked_keys.get(&key) == Some(&true)
    }
}

impl PinnedKey {
    pub(super) fn new(key: &PublishedKey, trust_level: &str, now: UnixTime) -> Self {
        Self {
            kid: key.kid.clone(),
            thumbprint: key.key.thumbprint(),
            first_seen: now.to_string(),
            last_seen: now.to_string(),
            trust_level: trust_level.into(),
        }
    }
}

impl PinState {
    /// Each domain that has been pinned, with its keys.
    pub fn pins(&self) -> impl Iterator<Item = (&Domain, &[PinnedKey])> {
        self.pins.iter().map(|(domain, keys)| (domain, &keys[..]))
    }

    /// Whether `domain` is known to have revoked `key`.
    pub fn is_revoked(&self, domain: &Domain, key: Thumbprint) -> bool {
        self.histories.get(domain).is_some_and(|history| history.revoked_keys.contains_key(&key))
    }

    /// Whether `key` was pinned through an endorsement by a key that has since been compromised.
    pub fn is_void(&self, domain: &Domain, key: Thumbprint) -> bool {
        self.histories.get(domain).is_some_and(|history| history.is_void(key))
    }

    /// Whether the two differ in nothing but when their keys were last seen.
    #[doc(hidden)]
    pub fn eq_ignoring_last_seen(&self, other: &Self) -> bool {
        fn without_last_seen(pin_state: &PinState) -> impl Iterator<Item = impl PartialEq> {
            let keys = pin_state
                .pins()
                .flat_map(|(domain, keys)| keys.iter().map(move |key| (domain, key)));
            keys.map(
                |(domain, PinnedKey { kid, thumbprint, first_seen, last_seen: _, trust_level })| {
                    (domain, kid, thumbprint, first_seen, trust_level)
                },
            )
        }
        let Self { pins, histories, unparsed_pins } = self;
        (histories, unparsed_pins) == (&other.histories, &other.unparsed_pins)
            && pins.keys().eq(other.pins.keys())
            && without_last_seen(self).eq(without_last_seen(other))
    }

    /// What it holds of `domains`. A verification that has the documents of no others, and pins no new key, reads
    /// and changes nothing else.
    #[doc(hidden)]
    pub fn part<'a>(&self, domains: impl Iterator<Item = &'a Domain>) -> Self {
        let mut part = Self::default();
        for domain in domains {
            part.pins.extend(self.pins.get(domain).map(|keys| (domain.clone(), keys.clone())));
            part.histories
                .extend(self.histories.get(domain).map(|own| (domain.clone(), own.clone())));
        }
        part
    }

    /// Takes from `part` the times at which the keys that both have were last seen.
    #[doc(hidden)]
    pub fn merge_last_seen(&mut self, part: &Self) {
        for (domain, seen) in &part.pins {
            for key in self.pins.get_mut(domain).into_iter().flatten() {
                if let Some(same) = seen.iter().find(|seen| seen.thumbprint == key.thumbprint) {
                    key.last_seen.clone_from(&same.last_seen);
                }
            }
        }
    }

    /// Pins exactly `keys`, which a person has confirmed. Revoked keys stay revoked.
    pub fn repin(&mut self, domain: &Domain, keys: &[&PublishedKey], now: UnixTime) {
        self.forget_pins(domain);
        self.pins.insert(
            domain.clone(),
            keys.iter().map(|key| PinnedKey::new(key, "verified", now)).collect(),
        );
    }

    /// Makes the domain's next credential a first use, and says whether it had pins.
    pub fn forget_pins(&mut self, domain: &Domain) -> bool {
        if let Some(history) = self.histories.get_mut(domain) {
            history.endorsers.clear();
        }
        self.pins.remove(domain).is_some()
    }

    /// Forgets the domain's revoked keys and the date of its list, and says whether it had any.
    pub fn forget_revocations(&mut self, domain: &Domain) -> bool {
        let Some(history) = self.histories.remove(domain) else { return false };
        // Without the history, void pins would be trusted again.
        if let Some(pins) = self.pins.get_mut(domain) {
            pins.retain(|pin| !history.is_void(pin.thumbprint));
        }
        true
    }
}
