//! Sums of points on Ed25519's curve, where one term of each addition is prepared in advance.
//!
//! `curve25519-dalek` keeps this form of addition to itself, and its public one takes twice as long. The field
//! arithmetic is `crrl`'s. The formula is that of RFC 8032 §5.1.4, which holds for any two points.

use crrl::field::GF25519 as Element;
use curve25519_dalek::EdwardsPoint;
use prefetch_index::prefetch_index;

/// A point in extended coordinates: `(x / z, y / z)`, with `t = x y / z`.
#[derive(Clone, Copy)]
pub(super) struct Sum {
    x: Element,
    y: Element,
    z: Element,
    t: Element,
}

/// The point `(x, y)` as `(y + x) / 2`, `(y - x) / 2` and `d x y`. The halves spare each addition a doubling of `z`.
#[derive(Clone, Copy)]
#[repr(C, align(32))]
pub(super) struct Term {
    halves: [Element; 2],
    product: Element,
}

/// The curve's `d`, which is -121665 / 121666.
const D: Element =
    Element::w64be(0x52036cee2b6ffe73, 0x8cc740797779e898, 0x00700a4d4141d8ab, 0x75eb4dca135978a3);

impl Sum {
    pub(super) const IDENTITY: Self =
        Self { x: Element::ZERO, y: Element::ONE, z: Element::ONE, t: Element::ZERO };

    /// Takes the point over through its encoding, as RFC 8032 §5.1.3 decodes one.
    pub(super) fn of(point: EdwardsPoint) -> Self {
        let mut bytes = point.compress().0;
        let is_odd = bytes[31] >> 7 == 1;
        bytes[31] &= 0x7f;
        let y = Element::decode_reduce(&bytes);
        // The point is on the curve, so there is a root. The library gives the even one.
        let (even, _) = ((y.square() - Element::ONE) / (D * y.square() + Element::ONE)).sqrt();
        let x = if is_odd { -even } else { even };
        Self { x, y, z: Element::ONE, t: x * y }
    }

    #[inline(always)]
    pub(super) fn plus(&self, Term { halves: [sum, difference], product }: &Term) -> Self {
        let (a, b, c) = ((self.y - self.x) * difference, (self.y + self.x) * sum, self.t * product);
        let (e, f, g, h) = (b - a, self.z - c, self.z + c, b + a);
        Self { x: e * f, y: g * h, z: f * g, t: e * h }
    }
}

impl Term {
    /// Starts to load the two cache lines that it lies in.
    #[inline]
    pub(super) fn prefetch(&self) {
        prefetch_index(&self.halves[..], 0);
        prefetch_index(std::slice::from_ref(&self.product), 0);
    }

    /// `-self` if `is_negative`, with no branch for random signs to defeat.
    #[inline]
    pub(super) fn signed(&self, is_negative: bool) -> Self {
        let (first, mask) = (usize::from(is_negative), u32::from(is_negative).wrapping_neg());
        let product = Element::select(&self.product, &-self.product, mask);
        Self { halves: [self.halves[first], self.halves[1 - first]], product }
    }
}

/// The `(x, y)` of each point. They share their inversions.
fn coordinates(points: &[Sum]) -> impl Iterator<Item = (Element, Element)> {
    let mut inverses = Vec::from_iter(points.iter().map(|point| point.z));
    Element::batch_invert(&mut inverses);
    points.iter().zip(inverses).map(|(point, inverse)| (point.x * inverse, point.y * inverse))
}

/// Each point, prepared to be added to others.
pub(super) fn terms(points: &[Sum]) -> impl Iterator<Item = Term> {
    coordinates(points)
        .map(|(x, y)| Term { halves: [(y + x).half(), (y - x).half()], product: D * x * y })
}

/// The one encoding that each point has.
pub(super) fn encodings(points: &[Sum]) -> impl Iterator<Item = [u8; 32]> {
    coordinates(points).map(|(x, y)| {
        let mut bytes = y.encode();
        bytes[31] |= x.encode()[0] << 7;
        bytes
    })
}

#[cfg(test)]
mod tests {
    use curve25519_dalek::Scalar;
    use curve25519_dalek::constants::{ED25519_BASEPOINT_POINT, EIGHT_TORSION};

    use super::*;

    #[test]
    fn points_of_every_order_add_and_subtract_as_the_library_has_it() {
        let large = [0_u8, 1, 2, 200].map(|times| ED25519_BASEPOINT_POINT * Scalar::from(times));
        let points = Vec::from_iter(large.iter().flat_map(|one| EIGHT_TORSION.map(|t| one + t)));
        let own = Vec::from_iter(points.iter().copied().map(Sum::of));
        for (point, term) in points.iter().zip(terms(&own)) {
            for (is_negative, point) in [(false, *point), (true, -point)] {
                let sums =
                    Vec::from_iter(own.iter().map(|sum| sum.plus(&term.signed(is_negative))));
                assert!(encodings(&sums).eq(points.iter().map(|sum| (sum + point).compress().0)));
            }
        }
    }
}
