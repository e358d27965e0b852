//! Whether a key follows from a domain's pins, and what pinning it changes.

use std::collections::{HashSet, VecDeque};

use super::{PinStatus, Warning};
use crate::UnixTime;
use crate::agent::pin_state::History;
use crate::agent::{Discovery, Domain, PinState, PinnedKey, PublishedKey, Thumbprint};

pub(super) struct PinMatcher<'a> {
    pub(crate) discovery: &'a Discovery,
    /// `None` for a domain that has never been pinned. One whose pins are all void is not that.
    pub(crate) pins: Option<&'a [PinnedKey]>,
    pub(crate) allows_listed: bool,
}

/// A key that may sign, and the change to the pins if its credential is accepted.
pub(super) struct PendingPin {
    pub(crate) status: PinStatus,
    key: Thumbprint,
    new_keys: Vec<PublishedKey>,
    /// The chain of endorsers through which a rotated key is accepted.
    endorsers: Vec<Thumbprint>,
    is_unendorsed: bool,
}

impl PinMatcher<'_> {
    pub(crate) fn match_key(&self, key: &PublishedKey, history: &History) -> Option<PendingPin> {
        let pin = |status, new_keys, endorsers| PendingPin {
            status,
            key: key.key.thumbprint(),
            new_keys,
            endorsers,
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
        if let Some(endorsers) = self.follow_endorsements(&roots, key.key.thumbprint(), history) {
            return Some(pin(PinStatus::Rotated, vec![key.clone()], endorsers));
        }
        let is_still_listed =
            self.discovery.keys().iter().any(|key| roots.contains(&key.key.thumbprint()));
        (self.allows_listed && is_still_listed).then(|| PendingPin {
            is_unendorsed: true,
            ..pin(PinStatus::Rotated, vec![key.clone()], Vec::new())
        })
    }

    /// The keys along a shortest path of endorsements from a pinned key to `goal`. Keys that were
    /// revoked in an ordinary way still count, so a verifier can follow rotations that it missed.
    fn follow_endorsements(
        &self,
        roots: &[Thumbprint],
        goal: Thumbprint,
        history: &History,
    ) -> Option<Vec<Thumbprint>> {
        let with_endorsers =
            |root: &Thumbprint| (*root, history.endorsers.get(root).cloned().unwrap_or_default());
        let mut queue: VecDeque<_> = roots.iter().map(with_endorsers).collect();
        let mut reached: HashSet<_> = roots.iter().copied().collect();
        while let Some((endorser, mut path)) = queue.pop_front() {
            path.push(endorser);
            for endorsement in &self.discovery.endorsements {
                let key = endorsement.endorsed;
                let is_next_hop =
                    endorsement.endorser.thumbprint() == endorser && !reached.contains(&key);
                if is_next_hop
                    && !history.is_compromised(key)
                    && endorsement.is_valid(self.discovery.entity())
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

impl PendingPin {
    /// Stores the pin for an accepted credential. Returns when the key was first seen, and warnings.
    pub(crate) fn store(
        self,
        domain: &Domain,
        pin_state: &mut PinState,
        now: UnixTime,
    ) -> (String, Vec<Warning>) {
        let pins = pin_state.pins.entry(domain.clone()).or_default();
        if let Some(history) = pin_state.histories.get_mut(domain) {
            pins.retain(|pin| !history.is_void(pin.thumbprint));
            history.endorsers.retain(|key, _| pins.iter().any(|pin| pin.thumbprint == *key));
        }
        if !self.endorsers.is_empty() {
            pin_state
                .histories
                .entry(domain.clone())
                .or_default()
                .endorsers
                .insert(self.key, self.endorsers);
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
                pin_state
                    .pins()
                    .filter(shares)
                    .map(|(other, _)| Warning::KeySharedWith(other.clone())),
            );
        }
        (first_seen, warnings)
    }
}
