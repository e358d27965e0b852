//! Borrows the columns that `pinproof._columns` describes. No text or vector is copied.

use half::f16;
use numpy::{Element, PyReadonlyArray1};
use pinproof_bindings::pins::Column;
use pinproof_core::vector::Vector;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

/// Rows that lie in one flat array: its values, and where each row starts and ends. A null starts at -1.
type Chunk<'py, T> = (PyReadonlyArray1<'py, T>, Bounds<'py>, Bounds<'py>);
type Bounds<'py> = PyReadonlyArray1<'py, i64>;

fn append<'a, T: Element, R>(
    (values, starts, ends): &'a Chunk<'_, T>,
    rows: &mut Column<R>,
    wrap: fn(&'a [T]) -> R,
) -> PyResult<()> {
    let (values, wrong) =
        (values.as_slice()?, || PyValueError::new_err("an array's offsets are wrong"));
    for (&start, &end) in starts.as_slice()?.iter().zip(ends.as_slice()?) {
        let row = usize::try_from(start)
            .ok()
            .map(|start| values.get(start..end as usize).ok_or_else(wrong));
        rows.push(row.transpose()?.map(wrap));
    }
    Ok(())
}

#[derive(FromPyObject)]
pub enum Floats<'py> {
    F32(Chunk<'py, f32>),
    F64(Chunk<'py, f64>),
    F16(Chunk<'py, f16>),
}

pub fn vectors<'a>(chunks: &'a [Floats<'_>]) -> PyResult<Column<Vector<'a>>> {
    let mut rows = Vec::new();
    for chunk in chunks {
        match chunk {
            Floats::F32(chunk) => append(chunk, &mut rows, Vector::F32),
            Floats::F64(chunk) => append(chunk, &mut rows, Vector::F64),
            Floats::F16(chunk) => append(chunk, &mut rows, Vector::F16),
        }?;
    }
    Ok(rows)
}

#[derive(FromPyObject)]
pub enum Text<'py> {
    Str(Bound<'py, PyString>),
    Bytes(Bound<'py, PyBytes>),
}

#[derive(FromPyObject)]
pub enum Texts<'py> {
    Objects(Vec<Option<Text<'py>>>),
    Arrow(Vec<Chunk<'py, u8>>),
}

impl Texts<'_> {
    pub fn rows(&self) -> PyResult<Column<&[u8]>> {
        let mut rows = Vec::new();
        match self {
            Self::Objects(all) => {
                rows.extend(all.iter().map(|text| text.as_ref().map(Text::bytes)))
            }
            Self::Arrow(chunks) => {
                chunks.iter().try_for_each(|chunk| append(chunk, &mut rows, |bytes| bytes))?
            }
        }
        Ok(rows)
    }
}

impl Text<'_> {
    /// A string with a lone surrogate has no UTF-8, so it gets invalid UTF-8 bytes.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Str(text) => text.to_str().map_or(b"\xff", str::as_bytes),
            Self::Bytes(bytes) => bytes.as_bytes(),
        }
    }
}
