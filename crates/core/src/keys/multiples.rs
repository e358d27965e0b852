//! Multiplying one fixed point by many public scalars, with additions alone.

use std::iter;

use curve25519_dalek::{EdwardsPoint, Scalar};

use super::point::{self, Sum, Term};

/// A reduced scalar is below 2^253, and one more bit takes the last carry.
const SCALAR_BITS: usize = 254;
/// A term is asked for this many additions before it is needed, which hides the wait for memory.
const LOOKAHEAD: usize = 8;

/// `[d * 2^(width * w)]P` for every window `w`, and every digit `d` in `0..=2^(width - 1)`.
pub(super) struct Multiples {
    width: usize,
    terms: Vec<Term>,
}

impl Multiples {
    /// `width` is from 2 to 16 bits.
    pub(crate) fn of(point: EdwardsPoint, width: usize) -> Self {
        let (windows, half) = (SCALAR_BITS.div_ceil(width), 1 << (width - 1));
        let (mut terms, mut unit) = (Vec::with_capacity(windows * (half + 1)), Sum::of(point));
        for _ in 0..windows {
            let step = Vec::from_iter(point::terms(&[unit]))[0];
            let multiples = iter::successors(Some(Sum::IDENTITY), |sum| Some(sum.plus(&step)));
            let multiples = Vec::from_iter(multiples.take(half + 1));
            terms.extend(point::terms(&multiples));
            unit = multiples[half].plus(&terms[terms.len() - 1]);
        }
        Self { width, terms }
    }

    /// Adds `[scalar]P` to each sum, by signed digits.
    ///
    /// It takes one window at a time through all the sums, so that no addition waits for the one before.
    pub(crate) fn add_to<'a>(&self, sums: &mut [Sum], scalars: impl Iterator<Item = &'a Scalar>) {
        let terms = self.terms_for(scalars);
        let mut ahead = terms.iter().map(|(term, _)| term);
        ahead.by_ref().take(LOOKAHEAD).for_each(|term| term.prefetch());
        for window in terms.chunks(sums.len().max(1)) {
            for (sum, (term, is_negative)) in sums.iter_mut().zip(window) {
                ahead.next().inspect(|term| term.prefetch());
                *sum = sum.plus(&term.signed(*is_negative));
            }
        }
    }

    /// For each window, the term of each scalar's digit, and whether that digit is negative.
    fn terms_for<'a>(&self, scalars: impl Iterator<Item = &'a Scalar>) -> Vec<(&Term, bool)> {
        let half = 1 << (self.width - 1);
        let mut scalars = Vec::from_iter(scalars.map(|scalar| (padded(scalar), false)));
        let windows = self.terms.chunks_exact(half + 1);
        let mut terms = Vec::with_capacity(windows.len() * scalars.len());
        for (index, window) in windows.enumerate() {
            terms.extend(scalars.iter_mut().map(|(bytes, carry)| {
                let digit = bits(bytes, index * self.width, self.width) + usize::from(*carry);
                *carry = digit > half;
                (&window[digit.min(2 * half - digit)], *carry)
            }));
        }
        terms
    }
}

/// With room to read four bytes from the last one on.
fn padded(scalar: &Scalar) -> [u8; 35] {
    let mut bytes = [0; 35];
    bytes[..32].copy_from_slice(scalar.as_bytes());
    bytes
}

/// The `width` bits from bit `start` up.
fn bits(bytes: &[u8; 35], start: usize, width: usize) -> usize {
    let word = u32::from_le_bytes(std::array::from_fn(|at| bytes[start / 8 + at]));
    (word >> (start % 8)) as usize & ((1 << width) - 1)
}

#[cfg(test)]
mod tests {
    use curve25519_dalek::constants::{ED25519_BASEPOINT_POINT, EIGHT_TORSION};

    use super::*;

    #[test]
    fn every_width_multiplies_as_the_library_does() {
        let point = ED25519_BASEPOINT_POINT + EIGHT_TORSION[1];
        // Each byte fills the scalar, which gives runs of carries and of digits at the boundary.
        let filled = (0..=255).map(|byte| Scalar::from_bytes_mod_order([byte; 32]));
        let powers =
            std::iter::successors(Some(Scalar::ONE), |power| Some(power + power)).take(253);
        let around = powers.flat_map(|power| [power, power - Scalar::ONE, -power]);
        let scalars: Vec<_> = filled.chain(around).collect();
        let expected: Vec<_> =
            scalars.iter().map(|scalar| (point * scalar + point).compress().0).collect();
        for width in [2, 5, 8, 11, 13] {
            let table = Multiples::of(point, width);
            for run in [1, scalars.len()] {
                let mut sums = vec![Sum::of(point); scalars.len()];
                let runs = sums.chunks_mut(run).zip(scalars.chunks(run));
                runs.for_each(|(sums, scalars)| table.add_to(sums, scalars.iter()));
                assert!(Vec::from_iter(point::encodings(&sums)) == expected, "width {width}");
            }
        }
    }
}
