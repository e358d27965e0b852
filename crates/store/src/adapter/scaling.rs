//! What stores do to a vector as it is written.

use half::f16;

/// Qdrant leaves a vector alone if its sum of squares, in f32, is within 1e-6 of one. This leaves
/// room for the error of that sum, which depends on the processor.
const UNIT_TOLERANCE: f64 = 2.5e-7;

/// A unit vector reaches a fixed point within this many round trips and units in the last place.
const FIXED_POINT_ROUNDS: usize = 12;
const FIXED_POINT_ULPS: u32 = 8;

/// A store's treatment of vectors, for [`Intake::vector`](super::Intake::vector).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scaling {
    /// They are kept as they are.
    None,
    /// They are scaled to unit length unless they have it, as in Qdrant's Cosine.
    Unit,
    /// Direction and length are kept apart and multiplied on read, as in Chroma's cosine.
    Split,
}

impl Scaling {
    /// Turns `vector` into the one to send, and returns the one that the store will hold.
    pub fn apply(self, vector: &mut [f32], is_half: bool) -> Result<Vec<f32>, String> {
        let stored = match self {
            Self::None => vector.to_vec(),
            Self::Unit => unit(vector),
            Self::Split => split(vector),
        };
        let round = |x| if is_half { f16::from_f32(x).to_f32() } else { x };
        let stored: Vec<_> = stored.into_iter().map(round).collect();
        match stored.iter().position(|x| !x.is_finite()) {
            None => Ok(stored),
            Some(index) => Err(format!(
                "element {index} of its vector is NaN, infinite or too large for {}",
                if is_half { "float16" } else { "the store" }
            )),
        }
    }
}

/// How Qdrant scales a vector depends on its version and its processor. So it is sent one that it has
/// no need to scale.
fn unit(vector: &mut [f32]) -> Vec<f32> {
    let squares: f64 = vector.iter().map(|&x| f64::from(x).powi(2)).sum();
    if squares > 0.0 && (squares - 1.0).abs() > UNIT_TOLERANCE {
        vector.iter_mut().for_each(|x| *x = (f64::from(*x) / squares.sqrt()) as f32);
    }
    vector.to_vec()
}

/// Chroma is sent a nearby vector that comes back unchanged, if there is one, so that its pin also
/// survives being read and written again.
fn split(vector: &mut [f32]) -> Vec<f32> {
    let round_trip = |vector: &[f32]| -> Vec<f32> {
        let length = vector.iter().fold(0.0, |sum, x| sum + x * x).sqrt();
        let scale = 1.0 / (length + 1e-30);
        vector.iter().map(|x| x * scale * length).collect()
    };
    let is_near = |(a, b): (&f32, &f32)| a.to_bits().abs_diff(b.to_bits()) <= FIXED_POINT_ULPS;
    let mut nearby = vector.to_vec();
    for _ in 0..FIXED_POINT_ROUNDS {
        let next = round_trip(&nearby);
        if next == nearby && vector.iter().zip(&nearby).all(is_near) {
            vector.copy_from_slice(&nearby);
            break;
        }
        nearby = next;
    }
    round_trip(vector)
}
