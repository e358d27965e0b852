//! FAISS's index files, as far as it takes to find the vectors in them.

use std::fs::File;
use std::io::{self, Read, Seek, Write};

use pinproof_store::Metric;

use super::matrix::check_memory;
use crate::Problem;
use crate::npy::{Element, Npy};

/// The kinds of index that hold only codes, by the four letters that their files start with.
const LOSSY: [(&[&str], &str); 7] = [
    (&["IwPQ", "IvPQ", "IwQR", "IwPf"], "IVF-PQ"),
    (&["IxPq", "IxPQ", "IxPo", "IPfs", "IHNp"], "PQ"),
    (&["IwSq", "IwSQ", "IvSQ"], "IVF-SQ"),
    (&["IxHe", "IwSh"], "LSH"),
    (&["Ixrq", "Iwrq", "Ixrr", "Iwrr", "Irfs", "Iwrf"], "RaBitQ"),
    (
        &["IxRq", "IxRQ", "IxLS", "IxPR", "IxPL", "IwRQ", "IwLS", "IwPR", "IwPL"],
        "additive-quantiser",
    ),
    (&["IxPT"], "pre-transform"),
];
/// The scalar quantiser's type that keeps each element as f16.
const HALF_PRECISION: i32 = 4;
/// An id map around a graph around the vectors.
const MAX_LAYERS: usize = 3;

/// What an index has besides its vectors.
#[derive(Clone, Default)]
pub(super) struct Faiss {
    /// The id of each vector, in an id map. Otherwise it is the vector's position.
    pub labels: Option<Vec<i64>>,
    /// Whether that map also looks vectors up by id.
    is_two_way: bool,
    pub metric: Option<Metric>,
    /// Whether it has parts that [`Self::write`] cannot reproduce, such as a graph.
    pub is_read_only: bool,
}

fn invalid(reason: impl Into<String>) -> Problem {
    Problem::Faiss(reason.into())
}

struct Reader {
    file: File,
    bytes: u64,
}

impl Reader {
    fn read<const N: usize>(&mut self) -> Result<[u8; N], Problem> {
        let mut bytes = [0; N];
        self.file.read_exact(&mut bytes).map_err(|_| invalid("it is cut short"))?;
        Ok(bytes)
    }

    /// Passes over a counted list of items of `size` bytes, and says where and how long it is.
    fn list(&mut self, size: u64) -> Result<(u64, u64), Problem> {
        let (count, start) = (u64::from_le_bytes(self.read()?), self.file.stream_position()?);
        let end = count.checked_mul(size).and_then(|bytes| bytes.checked_add(start));
        let end = end.filter(|&end| end <= self.bytes).ok_or_else(|| invalid("it is cut short"))?;
        self.file.seek(io::SeekFrom::Start(end))?;
        Ok((start, end - start))
    }
}

/// Where the vectors are.
struct Storage {
    start: u64,
    element: Element,
    shape: (u64, u64),
}

impl Faiss {
    pub fn flat(metric: Metric) -> Self {
        Self { metric: Some(metric), ..Self::default() }
    }

    pub fn open(file: File) -> Result<(Self, Npy), Problem> {
        let (mut reader, mut index) =
            (Reader { bytes: file.metadata()?.len(), file }, Self::default());
        let Storage { start, element, shape } = index.layer(&mut reader, MAX_LAYERS)?;
        if reader.file.stream_position()? != reader.bytes {
            return Err(invalid("there is more after its end"));
        }
        Ok((index, Npy::within(reader.file, start, element, shape)?))
    }

    fn layer(&mut self, reader: &mut Reader, layers: usize) -> Result<Storage, Problem> {
        let kind = String::from_utf8_lossy(&reader.read::<4>()?).into_owned();
        if let Some((_, name)) = LOSSY.iter().find(|(kinds, _)| kinds.contains(&&*kind)) {
            return Err(Problem::Lossy(name));
        }
        let known = ["IxF2", "IxFI", "IxFl", "IxSQ", "IHNf", "IHNs", "IxMp", "IxM2"];
        if !known.contains(&&*kind) || layers == 0 {
            return Err(invalid(match kind.starts_with('I') {
                true => format!("it is of the kind {kind:?}; only flat and HNSW indices are read"),
                false => "it starts neither as a FAISS index nor as a .npy file".into(),
            }));
        }
        let dimensions = u64::from(u32::from_le_bytes(reader.read()?));
        let shape = (u64::from_le_bytes(reader.read()?), dimensions);
        // Two numbers that are no longer used, and whether the index is trained.
        reader.read::<17>()?;
        self.metric = match i32::from_le_bytes(reader.read()?) {
            0 => Some(Metric::Dot),
            1 => Some(Metric::L2),
            _ => reader.read::<4>().map(|_| None)?,
        };
        self.is_read_only |= self.metric.is_none() || kind.starts_with("IH") || kind == "IxSQ";
        let storage = match &*kind {
            "IxMp" | "IxM2" => {
                let storage = self.layer(reader, layers - 1)?;
                self.read_labels(reader, shape.0)?;
                self.is_two_way = kind == "IxM2";
                storage
            }
            "IHNf" | "IHNs" => {
                // The graph: five lists, then five numbers.
                [8, 4, 4, 8, 4].into_iter().try_for_each(|size| reader.list(size).map(drop))?;
                reader.read::<20>()?;
                self.layer(reader, layers - 1)?
            }
            "IxSQ" => {
                if i32::from_le_bytes(reader.read()?) != HALF_PRECISION {
                    return Err(Problem::Lossy("scalar-quantiser"));
                }
                // How it was trained, the size of a vector and of a code, and what it learned.
                reader.read::<24>()?;
                reader.list(4)?;
                Storage::of(reader.list(1)?, Element::F16, shape)?
            }
            _ => Storage::of(reader.list(4)?, Element::F32, shape)?,
        };
        if storage.shape != shape {
            return Err(invalid("its parts disagree on the number or the length of its vectors"));
        }
        Ok(storage)
    }

    fn read_labels(&mut self, reader: &mut Reader, rows: u64) -> Result<(), Problem> {
        let (start, length) = reader.list(8)?;
        if length / 8 != rows || self.labels.is_some() {
            return Err(invalid("it does not have one id for each vector"));
        }
        check_memory(rows)?;
        let mut bytes = vec![0; length as usize];
        reader.file.seek(io::SeekFrom::Start(start))?;
        reader.file.read_exact(&mut bytes)?;
        self.labels = Some(bytes.as_chunks().0.iter().copied().map(i64::from_le_bytes).collect());
        Ok(())
    }

    /// Writes a flat index, for which `vectors` writes the elements.
    pub fn write<W: Write>(
        &self,
        out: &mut W,
        (rows, dimensions): (u64, usize),
        vectors: impl FnOnce(&mut W) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let is_l2 = self.metric != Some(Metric::Dot);
        let unused = (1_u64 << 20).to_le_bytes();
        let (length, count, metric) =
            ((dimensions as u32).to_le_bytes(), rows.to_le_bytes(), i32::from(is_l2).to_le_bytes());
        let header = [&length[..], &count, &unused, &unused, &[1], &metric].concat();
        if self.labels.is_some() {
            out.write_all(
                &[if self.is_two_way { b"IxM2" } else { b"IxMp" }, &header[..]].concat(),
            )?;
        }
        let elements = (rows * dimensions as u64).to_le_bytes();
        out.write_all(&[if is_l2 { b"IxF2" } else { b"IxFI" }, &header[..], &elements].concat())?;
        vectors(out)?;
        if let Some(labels) = &self.labels {
            out.write_all(&count)?;
            labels.iter().try_for_each(|label| out.write_all(&label.to_le_bytes()))?;
        }
        Ok(())
    }
}

impl Storage {
    fn of(
        (start, bytes): (u64, u64),
        element: Element,
        shape: (u64, u64),
    ) -> Result<Self, Problem> {
        match u128::from(shape.0) * u128::from(shape.1) * element.size() as u128 == bytes.into() {
            true => Ok(Self { start, element, shape }),
            false => Err(invalid("its header and its data differ in size")),
        }
    }
}
