//! Strict Ed25519 verification of many signatures made by few keys.
//!
//! Each signature is held to the same equation as a single strict check, `R = [s]B - [k]A`,
//! compared as bytes. Only the arithmetic is shared: multiples of `B` and of each busy key come
//! from tables, and the points share the inversions that compress them. Randomised batch
//! verification is not used, because it can pass what a strict check refuses. Every input is
//! public, so the look-ups need not take constant time.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use curve25519_dalek::Scalar;
use curve25519_dalek::constants::{ED25519_BASEPOINT_POINT, EIGHT_TORSION};
use curve25519_dalek::edwards::CompressedEdwardsY;
use sha2::{Digest, Sha512};

use super::PublicKey;
use super::multiples::Multiples;
use super::point::{self, Sum};

/// One size of table. A key gets it after about as many signatures as it takes to earn back.
struct Tier {
    width: usize,
    min_uses: usize,
    /// Keys past this many stay in the tier below, or on the plain path.
    max_keys: usize,
}

/// With the base point's, the tables of one verifier take at most 17 times 0.4 MB, 3 times 2.4 MB and
/// 3 times 7.9 MB.
const TIERS: [Tier; 3] = [
    Tier { width: 8, min_uses: 128, max_keys: 16 },
    Tier { width: 11, min_uses: 4096, max_keys: 2 },
    Tier { width: 13, min_uses: 65_536, max_keys: 2 },
];

/// As many sums as stay in the processor's cache.
const CHUNK_SIZE: usize = 400;

/// A signature to check, under the key at position `key` of the verifier's list.
pub(crate) struct Signed<'a> {
    pub(crate) key: usize,
    pub(crate) message: &'a [u8],
    pub(crate) signature: &'a [u8; 64],
}

pub(crate) struct BatchVerifier {
    keys: Vec<Slot>,
    base: [OnceLock<Multiples>; TIERS.len()],
    table_requests: [AtomicUsize; TIERS.len()],
    small_order: OnceLock<[CompressedEdwardsY; 8]>,
}

struct Slot {
    key: PublicKey,
    uses: AtomicUsize,
    negated: [OnceLock<Option<Multiples>>; TIERS.len()],
}

impl BatchVerifier {
    pub(crate) fn new(keys: impl Iterator<Item = PublicKey>) -> Self {
        let slot = |key| Slot { key, uses: AtomicUsize::new(0), negated: Default::default() };
        Self {
            keys: keys.map(slot).collect(),
            base: Default::default(),
            table_requests: Default::default(),
            small_order: OnceLock::new(),
        }
    }

    /// Whether each signature is valid, in order.
    pub(crate) fn verify(&self, batch: &[Signed<'_>]) -> Vec<bool> {
        let mut by_key: Vec<_> = batch.iter().enumerate().collect();
        by_key.sort_by_key(|(_, signed)| signed.key);
        let mut valid = vec![false; batch.len()];
        let groups = by_key.chunk_by(|(_, one), (_, other)| one.key == other.key);
        for chunk in groups.flat_map(|group| group.chunks(CHUNK_SIZE)) {
            let slot = &self.keys[chunk[0].1.key];
            let accept = |position: usize| valid[position] = true;
            match self.tables(slot, chunk.len()) {
                Some(tables) => self.verify_chunk(&slot.key, tables, chunk).for_each(accept),
                None => (chunk.iter())
                    .filter(|(_, signed)| slot.key.accepts(signed.message, signed.signature))
                    .map(|&(position, _)| position)
                    .for_each(accept),
            }
        }
        valid
    }

    /// The widest tables of `B` and `-A` that the key has earned, counting `more` signatures.
    fn tables<'a>(&'a self, slot: &'a Slot, more: usize) -> Option<[&'a Multiples; 2]> {
        let uses = slot.uses.fetch_add(more, Relaxed).saturating_add(more);
        let mut eligible = TIERS.iter().enumerate().rev().filter(|(_, tier)| uses > tier.min_uses);
        eligible.find_map(|(level, tier)| {
            let build = || {
                let has_capacity = self.table_requests[level].fetch_add(1, Relaxed) < tier.max_keys;
                has_capacity.then(|| Multiples::of(-slot.key.0.to_edwards(), tier.width))
            };
            let negated_key = slot.negated[level].get_or_init(build).as_ref()?;
            let base = || Multiples::of(ED25519_BASEPOINT_POINT, tier.width);
            Some([self.base[level].get_or_init(base), negated_key])
        })
    }

    /// The positions of those signatures of `key` that are valid.
    fn verify_chunk(
        &self,
        key: &PublicKey,
        [base, negated_key]: [&Multiples; 2],
        chunk: &[(usize, &Signed<'_>)],
    ) -> impl Iterator<Item = usize> {
        // A computed point has one encoding, so these are all the bytes that small order can match.
        let small_order =
            self.small_order.get_or_init(|| EIGHT_TORSION.map(|point| point.compress()));
        let parse = |&(position, signed): &(usize, &Signed<'_>)| {
            let (r, s) = signed.signature.split_last_chunk::<32>()?;
            let r = <[u8; 32]>::try_from(r).ok()?;
            let s = Scalar::from_canonical_bytes(*s).into_option()?;
            let hash = Sha512::new_with_prefix(r).chain_update(key.as_bytes());
            let k =
                Scalar::from_bytes_mod_order_wide(&hash.chain_update(signed.message).finalize().0);
            small_order.iter().all(|point| point.0 != r).then_some((position, r, s, k))
        };
        let parsed: Vec<_> = chunk.iter().filter_map(parse).collect();
        let mut sums = vec![Sum::IDENTITY; parsed.len()];
        base.add_to(&mut sums, parsed.iter().map(|(_, _, s, _)| s));
        negated_key.add_to(&mut sums, parsed.iter().map(|(.., k)| k));
        let outcomes = parsed.into_iter().zip(Vec::from_iter(point::encodings(&sums)));
        outcomes.filter_map(|((position, r, ..), computed)| (computed == r).then_some(position))
    }
}

#[cfg(test)]
mod tests;
