//! The vectors of a `.npy` file or a FAISS index.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Seek, Write};
use std::sync::Arc;

use arrow_array::{ArrayRef, FixedSizeListArray, UInt64Array, new_empty_array};
use arrow_schema::Field;
use arrow_select::{concat::concat, take::take};
use pinproof_store::Error;

use super::faiss::Faiss;
use crate::Problem;
use crate::chunks::open_regular;
use crate::npy::{self, Element, Npy};
use crate::stores::replace::{FileVersion, Replacement};

const COPY_CHUNK_BYTES: usize = 4 << 20;

pub(super) struct Matrix {
    pub vectors: Npy,
    pub faiss: Option<Faiss>,
    version: FileVersion,
}

impl Matrix {
    pub fn open(version: &FileVersion) -> Result<Self, Error> {
        let open = || {
            let (mut file, mut start) = (open_regular(&version.path)?, Vec::new());
            (&file).take(npy::MAGIC.len() as u64).read_to_end(&mut start)?;
            if start == npy::MAGIC || is_named_npy(version) {
                return Ok((None, Npy::open(&version.path)?));
            }
            file.rewind()?;
            Faiss::open(file).map(|(faiss, vectors)| (Some(faiss), vectors))
        };
        let (faiss, vectors) = open().map_err(|problem| match problem {
            Problem::Lossy(kind) => Error::Lossy(format!("this FAISS {kind} index")),
            other => version.error(other).into(),
        })?;
        check_memory(vectors.rows).map_err(|problem| version.error(problem))?;
        version.check()?;
        Ok(Self { vectors, faiss, version: version.clone() })
    }

    pub fn labels(&self) -> Option<&[i64]> {
        self.faiss.as_ref()?.labels.as_deref()
    }

    /// The vector at each of `positions`, or null.
    pub fn gather(&mut self, positions: &[Option<u64>]) -> Result<ArrayRef, Error> {
        let present: Vec<_> = positions.iter().flatten().copied().collect();
        let runs =
            present.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len() as u64);
        let parts = runs.map(|run| self.vectors.read(run)).collect::<Result<Vec<_>, _>>();
        let mut parts = parts.map_err(|problem| self.version.error(problem))?;
        parts.push(new_empty_array(&self.vectors.element.data_type()));
        let values = concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        let item = Arc::new(Field::new_list_field(values.data_type().clone(), true));
        let lists =
            FixedSizeListArray::try_new(item, self.vectors.dimensions as i32, values, None)?;
        if present.len() == positions.len() {
            return Ok(Arc::new(lists));
        }
        let mut next = 0..;
        let picks: UInt64Array =
            positions.iter().map(|position| position.and_then(|_| next.next())).collect();
        Ok(take(&lists, &picks, None)?)
    }
}

pub(super) fn is_named_npy(version: &FileVersion) -> bool {
    version.path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("npy"))
}

/// The next version of a file of vectors.
pub(super) struct Revision {
    pub old: Option<Npy>,
    pub faiss: Option<Faiss>,
    pub element: Element,
    pub dimensions: usize,
    pub rows: u64,
    /// The little-endian bytes of the rows that change. Every row after the old ones is here.
    pub changes: BTreeMap<u64, Vec<u8>>,
    /// The old rows that go. `rows` does not count them.
    pub removed: BTreeSet<u64>,
}

impl Revision {
    pub fn write(self, version: &FileVersion) -> Result<Replacement, Error> {
        let Self { mut old, faiss, element, dimensions, rows, changes, removed } = self;
        let (mut replacement, row_bytes) = (version.replacement()?, dimensions * element.size());
        let mut vectors = |out: &mut Replacement| {
            let (kept, step) =
                (old.as_ref().map_or(0, |old| old.rows), COPY_CHUNK_BYTES.div_ceil(row_bytes));
            for start in (0..kept).step_by(step) {
                let range = start..kept.min(start + step as u64);
                let Some(old) = &mut old else { break };
                let mut bytes = old.read_bytes(range.clone())?;
                for (row, new) in changes.range(range.clone()) {
                    bytes[(row - start) as usize * row_bytes..][..row_bytes].copy_from_slice(new);
                }
                let mut kept =
                    range.zip(bytes.chunks(row_bytes)).filter(|(row, _)| !removed.contains(row));
                kept.try_for_each(|(_, row)| out.write_all(row))?;
            }
            Ok(changes.range(kept..).try_for_each(|(_, new)| out.write_all(new))?)
        };
        let written = match faiss {
            Some(faiss) => faiss.write(&mut replacement, (rows, dimensions), vectors),
            None => npy::write_header(&mut replacement, element, (rows, dimensions))
                .map_err(Problem::Io)
                .and_then(|()| vectors(&mut replacement)),
        };
        written.map_err(|problem| version.error(problem))?;
        Ok(replacement)
    }
}

/// A sparse file can hold any number of vectors. Asking for the memory that matching them to records will
/// take, without touching it, gives an error where the allocation itself would abort.
pub(super) fn check_memory(rows: u64) -> Result<(), Problem> {
    let mut probe = Vec::<[u8; 25]>::new();
    let fits = usize::try_from(rows).is_ok_and(|rows| probe.try_reserve_exact(rows).is_ok());
    std::hint::black_box(probe);
    fits.then_some(()).ok_or(Problem::TooManyVectors(rows))
}
