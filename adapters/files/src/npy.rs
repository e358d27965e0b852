//! NumPy's `.npy` format, versions 1 to 3, for one vector or a matrix of them.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float16Array, Float32Array, Float64Array, Int64Array};
use arrow_schema::DataType;
use half::f16;
use pinproof_core::encoding::Printable;
use pinproof_core::vector::Pin;

use crate::Problem;

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER_BYTES: u32 = 1 << 16;

#[derive(Clone, Copy)]
pub(crate) enum Element {
    F16,
    F32,
    F64,
    I8,
    U8,
    I16,
    I32,
    I64,
}

impl Element {
    /// The type in which [`Npy::read`] returns it.
    pub fn data_type(self) -> DataType {
        match self {
            Self::F16 => DataType::Float16,
            Self::F32 => DataType::Float32,
            Self::F64 => DataType::Float64,
            _ => DataType::Int64,
        }
    }

    pub fn for_floats(data_type: &DataType) -> Self {
        [Self::F16, Self::F64]
            .into_iter()
            .find(|element| element.data_type() == *data_type)
            .unwrap_or(Self::F32)
    }

    pub fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::F16 | Self::I16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::I64 => 8,
        }
    }
}

/// An open file whose size matches its header, so no read can ask for more than is there.
pub(crate) struct Npy {
    file: File,
    data_start: u64,
    pub element: Element,
    big_endian: bool,
    by_column: bool,
    pub rows: u64,
    pub dimensions: usize,
}

fn invalid(reason: impl Into<String>) -> Problem {
    Problem::Npy(reason.into())
}

impl Npy {
    pub fn open(path: &Path) -> Result<Self, Problem> {
        let mut file = crate::chunks::open_regular(path)?;
        let header = read_header(&mut file)?;
        let (element, big_endian) = parse_type(&header)?;
        let by_column = match entry(&header, "fortran_order") {
            Some(value) if value.starts_with("True") => true,
            Some(value) if value.starts_with("False") => false,
            _ => return Err(invalid("its header has no fortran_order")),
        };
        let (rows, dimensions) = match parse_shape(&header).as_deref() {
            Some(&[dimensions]) => (1, dimensions),
            Some(&[rows, dimensions]) => (rows, dimensions),
            Some(shape) => return Err(invalid(format!("it has {} axes, not 1 or 2", shape.len()))),
            None => return Err(invalid("its header has no shape")),
        };
        check_dimensions(dimensions).map_err(invalid)?;
        let data_start = file.stream_position()?;
        let claimed = u128::from(rows) * u128::from(dimensions) * element.size() as u128;
        let present = file.metadata()?.len().saturating_sub(data_start);
        if claimed != u128::from(present) {
            return Err(invalid(format!(
                "its header calls for {claimed} bytes of data, and it has {present}"
            )));
        }
        Ok(Self {
            file,
            data_start,
            element,
            big_endian,
            by_column,
            rows,
            dimensions: dimensions as usize,
        })
    }

    /// A little-endian matrix, row after row, that a FAISS index is known to have at `data_start`.
    pub fn within(
        file: File,
        data_start: u64,
        element: Element,
        (rows, dimensions): (u64, u64),
    ) -> Result<Self, Problem> {
        check_dimensions(dimensions).map_err(Problem::Faiss)?;
        let dimensions = dimensions as usize;
        Ok(Self {
            file,
            data_start,
            element,
            big_endian: false,
            by_column: false,
            rows,
            dimensions,
        })
    }

    pub fn row_bytes(&self) -> usize {
        self.dimensions * self.element.size()
    }

    /// The elements of `rows`, row after row. Integers of any width come as `Int64`.
    pub fn read(&mut self, rows: Range<u64>) -> Result<ArrayRef, Problem> {
        let bytes = self.read_bytes(rows)?;
        fn each<const N: usize, T>(
            bytes: &[u8],
            read: fn([u8; N]) -> T,
        ) -> impl Iterator<Item = T> {
            bytes.as_chunks().0.iter().copied().map(read)
        }
        fn integers(values: impl Iterator<Item = impl Into<i64>>) -> ArrayRef {
            Arc::new(Int64Array::from_iter_values(values.map(Into::into)))
        }
        Ok(match self.element {
            Element::F16 => {
                Arc::new(Float16Array::from_iter_values(each(&bytes, f16::from_le_bytes)))
            }
            Element::F32 => {
                Arc::new(Float32Array::from_iter_values(each(&bytes, f32::from_le_bytes)))
            }
            Element::F64 => {
                Arc::new(Float64Array::from_iter_values(each(&bytes, f64::from_le_bytes)))
            }
            Element::I8 => integers(each(&bytes, i8::from_le_bytes)),
            Element::U8 => integers(each(&bytes, u8::from_le_bytes)),
            Element::I16 => integers(each(&bytes, i16::from_le_bytes)),
            Element::I32 => integers(each(&bytes, i32::from_le_bytes)),
            Element::I64 => integers(each(&bytes, i64::from_le_bytes)),
        })
    }

    /// The little-endian elements of `rows`, row after row.
    pub fn read_bytes(&mut self, rows: Range<u64>) -> Result<Vec<u8>, Problem> {
        let mut bytes = self.read_as_stored(rows)?;
        if self.big_endian {
            bytes.chunks_exact_mut(self.element.size()).for_each(<[u8]>::reverse);
        }
        Ok(bytes)
    }

    fn read_as_stored(&mut self, rows: Range<u64>) -> Result<Vec<u8>, Problem> {
        if rows.end > self.rows {
            return Err(Problem::Changed);
        }
        let (count, size, width) =
            ((rows.end - rows.start) as usize, self.element.size(), self.dimensions);
        let mut bytes = vec![0; count * self.row_bytes()];
        if !self.by_column {
            self.read_at(rows.start * width as u64, &mut bytes)?;
            return Ok(bytes);
        }
        let mut column = vec![0; count * size];
        for index in 0..width {
            self.read_at(index as u64 * self.rows + rows.start, &mut column)?;
            for (row, value) in column.chunks_exact(size).enumerate() {
                bytes[(row * width + index) * size..][..size].copy_from_slice(value);
            }
        }
        Ok(bytes)
    }

    fn read_at(&mut self, element: u64, into: &mut [u8]) -> Result<(), Problem> {
        self.file.seek(SeekFrom::Start(self.data_start + element * self.element.size() as u64))?;
        Ok(self.file.read_exact(into)?)
    }
}

fn check_dimensions(dimensions: u64) -> Result<(), String> {
    match (1..=Pin::MAX_DIM as u64).contains(&dimensions) {
        true => Ok(()),
        false => Err(format!("a vector has 1 to {} elements, not {dimensions}", Pin::MAX_DIM)),
    }
}

/// The start of a file for a little-endian matrix of floats, which ends on a multiple of 64 bytes.
pub(crate) fn header(element: Element, rows: u64, dimensions: usize) -> Vec<u8> {
    const TEXT_BYTES: u16 = 118;
    let (size, width) = (element.size(), usize::from(TEXT_BYTES) - 1);
    let text = format!(
        "{{'descr': '<f{size}', 'fortran_order': False, 'shape': ({rows}, {dimensions}), }}"
    );
    [MAGIC, &[1, 0], &TEXT_BYTES.to_le_bytes(), format!("{text:width$}\n").as_bytes()].concat()
}

/// The text of the Python dictionary that describes the array.
fn read_header(file: &mut File) -> Result<String, Problem> {
    let mut read =
        |into: &mut [u8]| file.read_exact(into).map_err(|_| invalid("it ends in its header"));
    let (mut start, mut length) = ([0; 8], [0; 4]);
    read(&mut start)?;
    match start.strip_prefix(MAGIC) {
        Some([1, _]) => read(&mut length[..2])?,
        Some([2 | 3, _]) => read(&mut length)?,
        Some(_) => return Err(invalid(format!("it is of version {}, not 1 to 3", start[6]))),
        None if start.starts_with(b"PK") => {
            return Err(invalid("it is an .npz archive; use numpy.save"));
        }
        None => return Err(invalid("it does not start as numpy.save writes one")),
    }
    let length = u32::from_le_bytes(length);
    if length > MAX_HEADER_BYTES {
        return Err(invalid(format!("its header is over {MAX_HEADER_BYTES} bytes")));
    }
    let mut header = vec![0; length as usize];
    read(&mut header)?;
    Ok(String::from_utf8_lossy(&header).replace('"', "'"))
}

/// The rest of the header, from the value of `key` on.
fn entry<'a>(header: &'a str, key: &str) -> Option<&'a str> {
    let (_, rest) = header.split_once(&format!("'{key}'"))?;
    Some(rest.trim_start().strip_prefix(':')?.trim_start())
}

/// The element type, and whether it is big-endian.
fn parse_type(header: &str) -> Result<(Element, bool), Problem> {
    let quoted =
        entry(header, "descr").and_then(|value| value.strip_prefix('\'')?.split_once('\''));
    let (name, _) = quoted.ok_or_else(|| invalid("it holds records, not plain numbers"))?;
    let element = match name.strip_prefix(['<', '>', '|']) {
        Some("f2") => Element::F16,
        Some("f4") => Element::F32,
        Some("f8") => Element::F64,
        Some("i1") => Element::I8,
        Some("u1") => Element::U8,
        Some("i2") => Element::I16,
        Some("i4") => Element::I32,
        Some("i8") => Element::I64,
        Some("O") => return Err(invalid("it holds pickled Python objects; save a float32 matrix")),
        _ => {
            return Err(invalid(format!(
                "its dtype is {}; save it as float32",
                Printable::quoted(name)
            )));
        }
    };
    Ok((element, name.starts_with('>')))
}

fn parse_shape(header: &str) -> Option<Vec<u64>> {
    let (sizes, _) = entry(header, "shape")?.strip_prefix('(')?.split_once(')')?;
    let sizes = sizes.split(',').map(str::trim).filter(|size| !size.is_empty());
    // Python 2 wrote long integers with an L.
    sizes.map(|size| size.trim_end_matches('L').parse().ok()).collect()
}
