//! NumPy's `.npy` format, versions 1 to 3, for one vector or a matrix of them.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float16Array, Float32Array, Float64Array, Int64Array};
use arrow_schema::DataType;
use half::f16;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};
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
        let (element, big_endian) = element_of(&header.dtype())?;
        let by_column = header.order() == Order::Fortran;
        let (rows, dimensions) = match *header.shape() {
            [dimensions] => (1, dimensions),
            [rows, dimensions] => (rows, dimensions),
            ref shape => return Err(invalid(format!("it has {} axes, not 1 or 2", shape.len()))),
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

/// Writes the start of a file for a little-endian matrix of floats.
pub(crate) fn write_header(
    out: impl Write,
    element: Element,
    (rows, dimensions): (u64, usize),
) -> io::Result<()> {
    let dtype = DType::Plain(format!("<f{}", element.size()).parse().map_err(io::Error::other)?);
    let options = WriteOptions::new_header_only().dtype(dtype).shape(&[rows, dimensions as u64]);
    options.writer(out).write_header_only().map(drop)
}

fn read_header(file: &mut File) -> Result<NpyHeader, Problem> {
    let mut start = Vec::new();
    file.take(12).read_to_end(&mut start)?;
    let (text_start, length) = match *start.strip_prefix(MAGIC).unwrap_or_default() {
        [1, _, a, b, ..] => (10, u32::from_le_bytes([a, b, 0, 0])),
        [2 | 3, _, a, b, c, d] => (12, u32::from_le_bytes([a, b, c, d])),
        [version @ (0 | 4..), ..] => {
            return Err(invalid(format!("it is of version {version}, not 1 to 3")));
        }
        _ if start.starts_with(MAGIC) => return Err(invalid("it ends in its header")),
        _ if start.starts_with(b"PK") => {
            return Err(invalid("it is an .npz archive; use numpy.save"));
        }
        _ => return Err(invalid("it does not start as numpy.save writes one")),
    };
    if length > MAX_HEADER_BYTES {
        return Err(invalid(format!("its header is over {MAX_HEADER_BYTES} bytes")));
    }
    let mut header = vec![0; text_start + length as usize];
    file.rewind()?;
    file.read_exact(&mut header).map_err(|_| invalid("it ends in its header"))?;
    make_safe_to_parse(&mut header[text_start..])?;
    NpyHeader::from_reader(&header[..])
        .map_err(|_| invalid("its header is not one that numpy writes"))
}

/// `npyz` trusts its input: its time doubles with each level of nesting, and it multiplies sizes unchecked.
fn make_safe_to_parse(text: &mut [u8]) -> Result<(), Problem> {
    // A matrix of plain numbers has one dictionary and one tuple.
    if text.iter().filter(|byte| b"{([".contains(byte)).count() > 2 {
        return Err(invalid("it holds records, not plain numbers"));
    }
    // Python 2 wrote long integers with an L.
    text.iter_mut().filter(|byte| **byte == b'L').for_each(|byte| *byte = b' ');
    let text = String::from_utf8_lossy(text);
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let times = |product: u64, word: &str| match word.starts_with(|c: char| c.is_ascii_digit()) {
        true => product.checked_mul(word.parse::<u64>().ok()?.max(1)),
        false => Some(product),
    };
    match words.try_fold(1, times).filter(|_| !text.contains(['+', '-'])) {
        Some(_) => Ok(()),
        None => Err(invalid("its header calls for a shape that no file can have")),
    }
}

/// The element type, and whether it is big-endian.
fn element_of(dtype: &DType) -> Result<(Element, bool), Problem> {
    let DType::Plain(name) = dtype else {
        return Err(invalid("it holds records, not plain numbers"));
    };
    let element = match (name.type_char(), name.size_field()) {
        (TypeChar::Float, 2) => Element::F16,
        (TypeChar::Float, 4) => Element::F32,
        (TypeChar::Float, 8) => Element::F64,
        (TypeChar::Int, 1) => Element::I8,
        (TypeChar::Uint, 1) => Element::U8,
        (TypeChar::Int, 2) => Element::I16,
        (TypeChar::Int, 4) => Element::I32,
        (TypeChar::Int, 8) => Element::I64,
        (TypeChar::Object, _) => {
            return Err(invalid("it holds pickled Python objects; save a float32 matrix"));
        }
        _ => return Err(invalid(format!("its dtype is \"{name}\"; save it as float32"))),
    };
    Ok((element, name.endianness() == Endianness::Big))
}
