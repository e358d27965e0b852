//! Converts vectors to exactly what the table will return.

use std::sync::Arc;

use arrow_array::types::{Float16Type, Float32Type, Float64Type};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, FixedSizeListArray, Float32Array, LargeListArray,
    PrimitiveArray,
};
use arrow_buffer::OffsetBuffer;
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType, Field};
use half::f16;
use pinproof_core::vector::{DecimalsError, Pin, PinError, Vector, parse_decimals};

use super::{BadRecord, BatchResult};
use crate::adapter::{Intake, marks};
use crate::cells::{Texts, Vectors, element_type, is_text};
use crate::{Error, RecordProblem, Role};

/// The width of the floats in a vector column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// Half precision. Values are rounded to f32 first, as the stores' own clients do.
    F16,
    /// Single precision.
    F32,
    /// Double precision.
    F64,
}

impl Precision {
    pub(crate) fn data_type(self) -> DataType {
        match self {
            Self::F16 => DataType::Float16,
            Self::F32 => DataType::Float32,
            Self::F64 => DataType::Float64,
        }
    }
}

/// A new column for the vectors in `column`: as long as its first.
pub(super) fn new_field(
    name: &str,
    column: &ArrayRef,
    precision: Option<Precision>,
    intake: Option<&dyn Intake>,
) -> Result<Field, Error> {
    let given = precision_of(column);
    let precision = precision.unwrap_or(intake.map_or(given, |intake| intake.precision(given)));
    Ok(marks::vectors(name, precision, Some(first_length(name, column)?)))
}

/// Decimals and integers count as f32.
pub(super) fn precision_of(column: &ArrayRef) -> Precision {
    match element_type(column.data_type()) {
        Some(DataType::Float16) => Precision::F16,
        Some(DataType::Float64) => Precision::F64,
        _ => Precision::F32,
    }
}

pub(super) fn first_length(name: &str, column: &ArrayRef) -> Result<usize, Error> {
    let given = InputVectors::read(&column.slice(0, 1))
        .ok_or_else(|| Role::Vector.type_error(name, column.data_type()))?;
    // A first vector that is unusable is refused when it is converted, with its record's name.
    let mut first = Vec::new();
    let length = given.append::<Float64Type>(0, name, &mut first).map_or(1, |()| first.len());
    Ok(length.clamp(1, Pin::MAX_DIM))
}

/// A converted `column` as it is to be sent, and as the store will return it. `None` unless it
/// holds f32, the only type in which a store does arithmetic.
pub(super) fn predict(
    column: &ArrayRef,
    intake: &dyn Intake,
) -> BatchResult<Option<[ArrayRef; 2]>> {
    let vectors = Vectors::read(column);
    let (mut sent, mut stored, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
    for row in 0..column.len() {
        let Some(Vector::F32(vector)) = vectors.as_ref().and_then(|all| all.get(row)) else {
            return Ok(None);
        };
        let start = sent.len();
        sent.extend(vector);
        let refuse = |why| BadRecord { row, problem: RecordProblem::Unstorable(why) };
        stored.extend(intake.vector(&mut sent[start..]).map_err(refuse)?);
        lengths.push(vector.len());
    }
    let list = |values: Vec<f32>| {
        assemble(Arc::new(Float32Array::from(values)), lengths.clone(), column.data_type())
    };
    Ok(Some([list(sent)?, list(stored)?]))
}

/// `column` as the list of floats that `target` is, with every vector present and finite.
pub(super) fn convert(column: &ArrayRef, target: &Field) -> Result<ArrayRef, BadRecord> {
    let given = InputVectors::read(column)
        .ok_or(BadRecord { row: 0, problem: RecordProblem::NotNumbers })?;
    match element_type(target.data_type()) {
        Some(DataType::Float16) => given.convert::<Float16Type>(column.len(), target),
        Some(DataType::Float32) => given.convert::<Float32Type>(column.len(), target),
        _ => given.convert::<Float64Type>(column.len(), target),
    }
}

/// The vectors of the input.
enum InputVectors {
    Floats(Vectors),
    Decimals(Texts),
}

impl InputVectors {
    fn read(column: &ArrayRef) -> Option<Self> {
        match element_type(column.data_type()) {
            Some(element) if element.is_floating() => Vectors::read(column).map(Self::Floats),
            Some(element) if element.is_integer() => {
                let floats = DataType::new_large_list(DataType::Float64, true);
                Vectors::read(&cast(column, &floats).ok()?).map(Self::Floats)
            }
            _ if is_text(column.data_type()) => Texts::read(column).ok().map(Self::Decimals),
            _ => None,
        }
    }

    fn append<T: Float>(
        &self,
        row: usize,
        name: &str,
        out: &mut Vec<T::Native>,
    ) -> Result<(), RecordProblem> {
        let missing = || RecordProblem::Missing(name.into());
        match self {
            Self::Floats(vectors) => {
                out.extend(vectors.get(row).ok_or_else(missing)?.widened().map(T::round))
            }
            Self::Decimals(texts) => {
                let text =
                    texts.get(row).filter(|text| !text.trim().is_empty()).ok_or_else(missing)?;
                out.extend(T::parse(text).map_err(|error| match error {
                    DecimalsError::NotAList | DecimalsError::TooLong => RecordProblem::NotNumbers,
                    _ => RecordProblem::Decimals(error),
                })?);
            }
        }
        Ok(())
    }

    fn convert<T: Float>(&self, rows: usize, target: &Field) -> Result<ArrayRef, BadRecord> {
        let (mut values, mut lengths) = (Vec::new(), Vec::with_capacity(rows));
        for row in 0..rows {
            let start = values.len();
            let appended = self.append::<T>(row, target.name(), &mut values);
            let checked = appended.and_then(|()| check::<T>(&values[start..], target));
            checked.map_err(|problem| BadRecord { row, problem })?;
            lengths.push(values.len() - start);
        }
        let values = Arc::new(PrimitiveArray::<T>::new(values.into(), None));
        assemble(values, lengths, target.data_type()).map_err(|_| {
            let (column, data_type) = (target.name().clone(), target.data_type().clone());
            BadRecord { row: 0, problem: RecordProblem::Value { column, data_type } }
        })
    }
}

fn check<T: Float>(values: &[T::Native], target: &Field) -> Result<(), RecordProblem> {
    T::vector(values).validate().map_err(|error| match error {
        PinError::NotFinite(index) => RecordProblem::Element { index, precision: T::DATA_TYPE },
        other => RecordProblem::Pin(other),
    })?;
    match *target.data_type() {
        DataType::FixedSizeList(_, size) if size as usize != values.len() => {
            Err(RecordProblem::Dimensions { found: values.len(), expected: size as usize })
        }
        _ => Ok(()),
    }
}

fn assemble(
    values: ArrayRef,
    lengths: Vec<usize>,
    target: &DataType,
) -> Result<ArrayRef, ArrowError> {
    if let DataType::FixedSizeList(item, size) = target {
        return Ok(Arc::new(FixedSizeListArray::try_new(item.clone(), *size, values, None)?));
    }
    let item = Arc::new(Field::new_list_field(values.data_type().clone(), true));
    cast(&LargeListArray::try_new(item, OffsetBuffer::from_lengths(lengths), values, None)?, target)
}

trait Float: ArrowPrimitiveType {
    fn round(value: f64) -> Self::Native;
    fn parse(text: &str) -> Result<Vec<Self::Native>, DecimalsError>;
    fn vector(values: &[Self::Native]) -> Vector<'_>;
}

impl Float for Float16Type {
    fn round(value: f64) -> f16 {
        f16::from_f32(value as f32)
    }
    fn parse(text: &str) -> Result<Vec<f16>, DecimalsError> {
        Ok(Float32Type::parse(text)?.into_iter().map(f16::from_f32).collect())
    }
    fn vector(values: &[f16]) -> Vector<'_> {
        Vector::F16(values)
    }
}

impl Float for Float32Type {
    fn round(value: f64) -> f32 {
        value as f32
    }
    fn parse(text: &str) -> Result<Vec<f32>, DecimalsError> {
        parse_decimals(text)
    }
    fn vector(values: &[f32]) -> Vector<'_> {
        Vector::F32(values)
    }
}

impl Float for Float64Type {
    fn round(value: f64) -> f64 {
        value
    }
    fn parse(text: &str) -> Result<Vec<f64>, DecimalsError> {
        parse_decimals(text)
    }
    fn vector(values: &[f64]) -> Vector<'_> {
        Vector::F64(values)
    }
}
