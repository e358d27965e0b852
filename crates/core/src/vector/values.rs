use half::f16;
use sha2::{Digest as _, Sha256};
use strum::{Display, EnumString, IntoStaticStr};

use super::PinError;
use super::pin::check_dimensions;
use crate::encoding::Digest;

/// The type in which a pin hashes its vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Dtype {
    /// IEEE 754 binary32. Half-precision vectors are widened to it.
    F32,
    /// IEEE 754 binary64.
    F64,
}

/// An embedding, exactly as the store holds it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Vector<'a> {
    /// Half precision.
    F16(&'a [f16]),
    /// Single precision.
    F32(&'a [f32]),
    /// Double precision.
    F64(&'a [f64]),
}

impl<'a> Vector<'a> {
    /// The number of elements.
    pub fn dimensions(self) -> usize {
        match self {
            Self::F16(values) => values.len(),
            Self::F32(values) => values.len(),
            Self::F64(values) => values.len(),
        }
    }

    /// The elements, widened exactly.
    pub fn widened(self) -> impl Iterator<Item = f64> {
        (0..self.dimensions()).map(move |i| match self {
            Self::F16(values) => values[i].into(),
            Self::F32(values) => values[i].into(),
            Self::F64(values) => values[i],
        })
    }

    /// Checks that a pin can be made for the vector: its length, and that every element is finite.
    pub fn validate(self) -> Result<(), PinError> {
        check_dimensions(self.dimensions() as u64)?;
        // With no early exit, this loop is compiled to vector instructions.
        if let Self::F32(values) = self
            && values.iter().fold(true, |finite, value| finite & value.is_finite())
        {
            return Ok(());
        }
        match self.widened().position(|value| !value.is_finite()) {
            Some(index) => Err(PinError::NotFinite(index)),
            None => Ok(()),
        }
    }

    /// The first element that an f32 cannot hold exactly.
    pub(super) fn first_beyond_f32(self) -> Option<usize> {
        let Self::F64(values) = self else { return None };
        values.iter().position(|&value| f64::from(value as f32).to_bits() != value.to_bits())
    }

    /// The hash of the elements packed little-endian. Narrowing rounds, so callers that ask for
    /// f32 also make sure that [`Self::first_beyond_f32`] finds nothing.
    pub(super) fn digest(self, dtype: Dtype) -> Digest {
        match (self.as_bytes(dtype), dtype) {
            (Some(bytes), _) => Digest::of(bytes),
            (_, Dtype::F32) => packed(self.widened().map(|value| (value as f32).to_le_bytes())),
            (_, Dtype::F64) => packed(self.widened().map(f64::to_le_bytes)),
        }
    }

    /// The elements packed little-endian as `dtype`, if that is how they lie in memory.
    pub(super) fn as_bytes(self, dtype: Dtype) -> Option<&'a [u8]> {
        match (self, dtype) {
            _ if cfg!(target_endian = "big") => None,
            (Self::F32(values), Dtype::F32) => Some(bytemuck::cast_slice(values)),
            (Self::F64(values), Dtype::F64) => Some(bytemuck::cast_slice(values)),
            _ => None,
        }
    }
}

fn packed<const N: usize>(elements: impl Iterator<Item = [u8; N]>) -> Digest {
    Digest(Sha256::digest(elements.collect::<Vec<_>>().as_flattened()).into())
}
