//! Strict Ed25519 verification of many signatures made by few keys.
//!
//! Each signature is held to the same equation as a single strict check, `R = [s]B - [k]A`,
//! compared as bytes. Only the arithmetic is shared: multiples of `B` and of each busy key come
//! from tables, and all the points are compressed with one inversion. Randomised batch
//! verification is not used, because it can pass what a strict check refuses. Every input is
//! public, so the look-ups need not take constant time.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use curve25519_dalek::{EdwardsPoint, Scalar, constants, traits::Identity};
use sha2::{Digest, Sha512};

use super::PublicKey;

/// A table costs about as much to build as this many signatures save.
const BUSY_AFTER: usize = 128;
/// A table takes 640 KiB. Keys past this many keep the plain path.
const MAX_KEY_TABLES: usize = 16;

/// A signature to check, under the key at position `key` of the verifier's list.
pub(crate) struct Signed<'a> {
    pub key: usize,
    pub message: &'a [u8],
    pub signature: &'a [u8; 64],
}

pub(crate) struct BatchVerifier {
    keys: Vec<Slot>,
    base: OnceLock<Multiples>,
    tables_asked_for: AtomicUsize,
}

struct Slot {
    key: PublicKey,
    uses: AtomicUsize,
    negated: OnceLock<Option<Multiples>>,
}

impl BatchVerifier {
    pub fn new(keys: impl Iterator<Item = PublicKey>) -> Self {
        let slot = |key| Slot { key, uses: AtomicUsize::new(0), negated: OnceLock::new() };
        let keys = keys.map(slot).collect();
        Self { keys, base: OnceLock::new(), tables_asked_for: AtomicUsize::new(0) }
    }

    /// Whether each signature is valid, in order.
    pub fn verify(&self, batch: &[Signed<'_>]) -> Vec<bool> {
        let mut valid = vec![false; batch.len()];
        let (mut positions, mut points) = (Vec::new(), Vec::new());
        for (position, signed) in batch.iter().enumerate() {
            let slot = &self.keys[signed.key];
            match self.table(slot) {
                None => valid[position] = slot.key.accepts(signed.message, signed.signature),
                Some(table) => {
                    if let Some(point) = self.commitment(&slot.key, table, signed) {
                        positions.push(position);
                        points.push(point);
                    }
                }
            }
        }
        let compressed = EdwardsPoint::compress_batch_alloc(&points);
        for (position, r) in positions.into_iter().zip(compressed) {
            valid[position] = batch[position].signature.starts_with(r.as_bytes());
        }
        valid
    }

    fn table<'a>(&self, slot: &'a Slot) -> Option<&'a Multiples> {
        if slot.negated.get().is_none() && slot.uses.fetch_add(1, Relaxed) < BUSY_AFTER {
            return None;
        }
        let build = || {
            let room = self.tables_asked_for.fetch_add(1, Relaxed) < MAX_KEY_TABLES;
            room.then(|| Multiples::of(-slot.key.0.to_edwards()))
        };
        slot.negated.get_or_init(build).as_ref()
    }

    /// The point that `R` must encode, unless `s` is oversized or the point is of small order.
    fn commitment(
        &self,
        key: &PublicKey,
        negated_key: &Multiples,
        signed: &Signed<'_>,
    ) -> Option<EdwardsPoint> {
        let (r, s) = signed.signature.split_last_chunk::<32>()?;
        let s = Scalar::from_canonical_bytes(*s).into_option()?;
        let hash = Sha512::new_with_prefix(r).chain_update(key.as_bytes());
        let k = Scalar::from_bytes_mod_order_wide(&hash.chain_update(signed.message).finalize().0);
        let base = self.base.get_or_init(|| Multiples::of(constants::ED25519_BASEPOINT_POINT));
        let point = negated_key.add_to(base.add_to(EdwardsPoint::identity(), &s), &k);
        (!point.is_small_order()).then_some(point)
    }
}

/// `[d * 256^w]P` for every window `w` in `0..32` and digit `d` in `1..=128`.
struct Multiples(Vec<EdwardsPoint>);

impl Multiples {
    fn of(mut point: EdwardsPoint) -> Self {
        let mut table = Vec::with_capacity(32 * 128);
        for _window in 0..32 {
            let mut multiple = EdwardsPoint::identity();
            for _digit in 1..=128 {
                multiple += point;
                table.push(multiple);
            }
            point = multiple + multiple;
        }
        Self(table)
    }

    /// `sum + [scalar]P`, by signed digits. A reduced scalar is below 2^253, so no carry is left.
    fn add_to(&self, mut sum: EdwardsPoint, scalar: &Scalar) -> EdwardsPoint {
        let mut carry = 0;
        for (window, &byte) in self.0.chunks_exact(128).zip(scalar.as_bytes()) {
            let digit = usize::from(byte) + carry;
            carry = usize::from(digit > 128);
            match digit {
                1..=128 => sum += &window[digit - 1],
                129..=255 => sum -= &window[255 - digit],
                _ => {}
            }
        }
        sum
    }
}

#[cfg(test)]
mod tests;
