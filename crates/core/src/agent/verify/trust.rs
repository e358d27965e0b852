//! Whether a key follows from a domain's pins, and what pinning it changes.

use std::collections::{HashSet, VecDeque};

use super::{PinStatus, Warning};
use crate::UnixTime;
use crate::agent::memory::History;
use crate::agent::{Discovery, Domain, Memory, PinnedKey, PublishedKey, Thumbprint};

pub(super) struct Trust<'a> {
    pub discovery: &'a Discovery,
    /// `None` for a domain that has never been pinned. One whose pins are all void is not that.
    pub pins: Option<&'a [PinnedKey]>,
    pub allows_listed: bool,
}

/// A key that may sign, and the change to the pins if its credential is accepted.
pub(super) struct Pin {
    pub status: PinStatus,
    key: Thumbprint,
    new_keys: Vec<PublishedKey>,
    /// The keys on whose word a rotated key is accepted.
    rests_on: Vec<Thumbprint>,
    is_unendorsed: bool,
}

impl Trust<'_> {
    pub fn admit(&self, key: &PublishedKey, history: &History) -> Option<Pin> {
        let pin = |status, new_keys, rests_on| Pin {
            status,
            key: key.key.thumbprint(),
            new_keys,
            rests_on,
            is_unendorsed: false,
        };
        let Some(pins) = self.pins else {
            let unrevoked =
                |key: &&PublishedKey| !history.revoked_keys.contains_key(&key.key.thumbprint());
            let keys = self.discovery.keys().iter().filter(unrevoked).cloned().collect();
            return Some(pin(PinStatus::FirstUse, keys, Vec::new()));
        };
        let roots = pins.iter().map(|pin| pin.thumbprint).filter(|&key| !history.is_void(key));
        if roots.clone().any(|root| root == key.key.thumbprint()) {
            return Some(pin(PinStatus::Pinned, Vec::new(), Vec::new()));
        }
        let roots: Vec<_> = roots.collect();
        if let Some(rests_on) = self.follow_endorsements(&roots, key.key.thumbprint(), history) {
            return Some(pin(PinStatus::Rotated, vec![key.clone()], rests_on));
        }
        let is_still_listed =
            self.discovery.keys().iter().any(|key| roots.contains(&key.key.thumbprint()));
        (self.allows_listed && is_still_listed).then(|| Pin {
            is_unendorsed: true,
            ..pin(PinStatus::Rotated, vec![key.clone()], Vec::new())
        })
    }

    /// The keys along a shortest path of endorsements from a pinned key to `goal`. Keys that were
    /// revoked in an ordinary way still count, so a verifier can follow rotations that it slept through.
    fn follow_endorsements(
        &self,
        roots: &[Thumbprint],
        goal: Thumbprint,
        history: &History,
    ) -> Option<Vec<Thumbprint>> {
        let below =
            |root: &Thumbprint| (*root, history.rests_on.get(root).cloned().unwrap_or_default());
        let mut queue: VecDeque<_> = roots.iter().map(below).collect();
        let mut reached: HashSet<_> = roots.iter().copied().collect();
        while let Some((endorser, mut path)) = queue.pop_front() {
            path.push(endorser);
            for endorsement in &self.discovery.endorsements {
                let key = endorsement.endorsed;
                let leads_on =
                    endorsement.endorser.thumbprint() == endorser && !reached.contains(&key);
                if leads_on
                    && !history.is_compromised(key)
                    && endorsement.holds(self.discovery.entity())
                {
                    if key == goal {
                        return Some(path);
                    }
                    reached.insert(key);
                    queue.push_back((key, path.clone()));
                }
            }
        }
        None
    }
}

impl Pin {
    /// Stores the pin for an accepted credential. Returns when the key was first seen, and warnings.
    pub fn store(
        self,
        domain: &Domain,
        memory: &mut Memory,
        now: UnixTime,
    ) -> (String, Vec<Warning>) {
        let pins = memory.pins.entry(domain.clone()).or_default();
        if let Some(history) = memory.histories.get_mut(domain) {
            pins.retain(|pin| !history.is_void(pin.thumbprint));
            history.rests_on.retain(|key, _| pins.iter().any(|pin| pin.thumbprint == *key));
        }
        if !self.rests_on.is_empty() {
            memory
                .histories
                .entry(domain.clone())
                .or_default()
                .rests_on
                .insert(self.key, self.rests_on);
        }
        pins.extend(self.new_keys.iter().map(|key| PinnedKey::new(key, "tofu", now)));
        let first_seen = match pins.iter_mut().find(|pin| pin.thumbprint == self.key) {
            Some(pin) => {
                pin.last_seen = now.to_string();
                pin.first_seen.clone()
            }
            None => now.to_string(),
        };
        let unendorsed = self.new_keys.iter().filter(|_| self.is_unendorsed);
        let mut warnings: Vec<_> =
            unendorsed.map(|key| Warning::UnendorsedRotation(key.kid.clone())).collect();
        if self.status != PinStatus::Pinned {
            let shares = |(other, pins): &(&Domain, &[PinnedKey])| {
                *other != domain && pins.iter().any(|pin| pin.thumbprint == self.key)
            };
            warnings.extend(
                memory
                    .pins()
                    .filter(shares)
                    .map(|(other, _)| Warning::KeySharedWith(other.clone())),
            );
        }
        (first_seen, warnings)
    }
}
