//! Multiplying one fixed point by many public scalars, with additions alone.

use curve25519_dalek::{EdwardsPoint, Scalar, traits::Identity};

/// A reduced scalar is below 2^253, and one more bit takes the last carry.
const SCALAR_BITS: usize = 254;

/// `[d * 2^(width * w)]P` for every window `w`, and every digit `d` in `1..=2^(width - 1)`.
pub(super) struct Multiples {
    width: usize,
    points: Vec<EdwardsPoint>,
}

impl Multiples {
    /// `width` is from 2 to 16 bits.
    pub(crate) fn of(mut point: EdwardsPoint, width: usize) -> Self {
        let (windows, digits) = (SCALAR_BITS.div_ceil(width), 1 << (width - 1));
        let mut points = Vec::with_capacity(windows * digits);
        for _ in 0..windows {
            let mut multiple = EdwardsPoint::identity();
            for _ in 0..digits {
                multiple += point;
                points.push(multiple);
            }
            point = multiple + multiple;
        }
        Self { width, points }
    }

    /// Adds `[scalar]P` to each sum, by signed digits.
    ///
    /// It takes one window at a time through all the sums, so that the window stays in the
    /// processor's cache and no addition waits for the one before.
    pub(crate) fn add_to<'a>(
        &self,
        sums: &mut [EdwardsPoint],
        scalars: impl Iterator<Item = &'a Scalar>,
    ) {
        let (half, mut scalars) =
            (1 << (self.width - 1), Vec::from_iter(scalars.map(|scalar| (scalar, 0))));
        let mut copy = Vec::new();
        for (index, mut window) in self.points.chunks_exact(half).enumerate() {
            // Reading a window straight through is much quicker than missing the cache all over it.
            if sums.len() >= half / 4 {
                window.clone_into(&mut copy);
                window = &copy;
            }
            for (sum, (scalar, carry)) in sums.iter_mut().zip(&mut scalars) {
                let digit = bits(scalar, index * self.width, self.width) + *carry;
                *carry = usize::from(digit > half);
                match digit.min(2 * half - digit) {
                    0 => {}
                    size if digit > half => *sum -= &window[size - 1],
                    size => *sum += &window[size - 1],
                }
            }
        }
    }
}

/// The `width` bits from bit `start` up.
fn bits(scalar: &Scalar, start: usize, width: usize) -> usize {
    let bytes = scalar.as_bytes()[start / 8..].iter().take(3);
    let word = bytes.rev().fold(0, |word, &byte| word << 8 | usize::from(byte));
    word >> (start % 8) & ((1 << width) - 1)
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
        let expected: Vec<_> = scalars.iter().map(|scalar| point * scalar + point).collect();
        for width in [2, 5, 8, 11] {
            let table = Multiples::of(point, width);
            for run in [1, scalars.len()] {
                let mut sums = vec![point; scalars.len()];
                let runs = sums.chunks_mut(run).zip(scalars.chunks(run));
                runs.for_each(|(sums, scalars)| table.add_to(sums, scalars.iter()));
                assert!(sums == expected, "width {width}");
            }
        }
    }
}
