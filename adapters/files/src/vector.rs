use std::path::Path;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float16Type, Float32Type, Float64Type, Int64Type};
use arrow_schema::DataType;
use pinproof_core::encoding::decode_text;
use pinproof_core::vector::{Dtype, Vector, parse_decimals};

use crate::chunks::MAX_RECORD_BYTES;
use crate::npy::{self, Npy};
use crate::{FileError, Problem};

/// One vector, from a `.npy` file or a JSON list of numbers.
#[derive(Clone, Debug)]
pub struct VectorFile {
    as_f32: Floats,
    as_f64: Floats,
}

/// The elements of a vector.
#[derive(Clone, Debug, PartialEq)]
pub enum Floats {
    /// Single precision, or half precision widened.
    F32(Vec<f32>),
    /// Double precision.
    F64(Vec<f64>),
}

impl Floats {
    /// Borrows the elements for signing or verifying.
    pub fn as_vector(&self) -> Vector<'_> {
        match self {
            Self::F32(values) => Vector::F32(values),
            Self::F64(values) => Vector::F64(values),
        }
    }

    /// The elements, rounded if need be.
    pub fn to_f32(&self) -> Vec<f32> {
        self.as_vector().widened().map(|value| value as f32).collect()
    }
}

impl VectorFile {
    /// Reads the file, whatever its name ends in. A matrix of one row counts as a vector.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, FileError> {
        let path = path.as_ref();
        Self::load(path).map_err(|problem| problem.in_file(path))
    }

    /// The elements, for a pin of `dtype`.
    ///
    /// Decimals have no type of their own, so they are parsed straight to `dtype`. Binary floats
    /// are never rounded: their low bits are part of what is checked.
    pub fn floats(&self, dtype: Dtype) -> &Floats {
        match dtype {
            Dtype::F32 => &self.as_f32,
            Dtype::F64 => &self.as_f64,
        }
    }

    fn load(path: &Path) -> Result<Self, Problem> {
        let bytes = pinproof_io::fs::read(path, MAX_RECORD_BYTES)?;
        if bytes.starts_with(npy::MAGIC) || bytes.starts_with(b"PK") {
            let floats = read_npy(path)?;
            return Ok(Self { as_f32: floats.clone(), as_f64: floats });
        }
        if bytes.len() > MAX_RECORD_BYTES {
            return Err(Problem::TooLong);
        }
        let text = decode_text(&bytes).map_err(|_| Problem::Encoding)?;
        let inside = text.trim().strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let list = inside.map(str::trim).filter(|inside| inside.starts_with('[')).unwrap_or(&text);
        match list.matches('[').count() {
            rows @ 2.. if list.starts_with('[') => Err(Problem::NotOneVector(rows as u64)),
            _ => Ok(Self {
                as_f32: Floats::F32(parse_decimals(list)?),
                as_f64: Floats::F64(parse_decimals(list)?),
            }),
        }
    }
}

fn read_npy(path: &Path) -> Result<Floats, Problem> {
    let mut file = Npy::open(path)?;
    if file.rows != 1 {
        return Err(Problem::NotOneVector(file.rows));
    }
    let values = file.read(0..1)?;
    Ok(match values.data_type() {
        DataType::Float16 => Floats::F32(
            values
                .as_primitive::<Float16Type>()
                .values()
                .iter()
                .map(|x| half::f16::to_f32(*x))
                .collect(),
        ),
        DataType::Float32 => Floats::F32(values.as_primitive::<Float32Type>().values().to_vec()),
        DataType::Float64 => Floats::F64(values.as_primitive::<Float64Type>().values().to_vec()),
        _ => Floats::F64(
            values.as_primitive::<Int64Type>().values().iter().map(|&x| x as f64).collect(),
        ),
    })
}
