//! Where a reader gets a seal's files from.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pinproof_core::seal::Seal;
use pinproof_io::{fs, state};

use super::files;
use crate::Error;

/// The most that is fetched of a row list or of an entry of the log.
const MAX_FETCHED_BYTES: u64 = 256 << 30;

/// A place other than the file system from which a seal's files are read, such as an object store.
pub trait Fetch: Send + Sync {
    /// Writes to `out` the file whose name is the seal's followed by `suffix`, and says whether there is one.
    /// It may block.
    fn fetch(&self, suffix: &str, out: &mut (dyn Write + Send)) -> io::Result<bool>;
}

/// A file that goes with a seal.
#[derive(Clone, Copy)]
pub(crate) enum Part {
    List,
    /// A new list, which waits until its seal is in place.
    StagedList,
    Entry(u64),
}

pub(crate) enum Source {
    Bytes { seal: Vec<u8>, list: Option<Arc<[u8]>> },
    Path(PathBuf),
    Remote { name: String, fetch: Box<dyn Fetch> },
}

impl Source {
    /// What the state folder knows it by.
    pub fn identity(&self) -> Option<String> {
        match self {
            Self::Bytes { .. } => None,
            Self::Path(path) => Some(state::identity_of(path)),
            Self::Remote { name, .. } => Some(name.clone()),
        }
    }

    /// For how long a seal that was read is taken for the newest.
    pub fn max_age(&self) -> Duration {
        match self {
            Self::Bytes { .. } => Duration::MAX,
            Self::Path(_) => Duration::ZERO,
            Self::Remote { .. } => Duration::from_secs(5),
        }
    }

    pub fn seal(&self) -> Result<Vec<u8>, Error> {
        match self {
            Self::Bytes { seal, .. } => Ok(seal.clone()),
            Self::Path(path) => files::read(path, Seal::MAX_BYTES),
            Self::Remote { name, fetch } => {
                let mut file = Limited { out: Vec::new(), left: Seal::MAX_BYTES as u64 };
                let outcome = match fetch.fetch("", &mut file) {
                    Ok(false) => {
                        Err(io::Error::other("there is no seal there, or it may not be read"))
                    }
                    other => other,
                };
                outcome.map(|_| file.out).map_err(files::error_at(name.as_ref()))
            }
        }
    }

    /// `None` if there is no such file.
    pub fn open(&self, part: Part) -> io::Result<Option<Box<dyn Read + '_>>> {
        Ok(match self {
            Self::Bytes { list, .. } => list
                .as_deref()
                .filter(|_| matches!(part, Part::List))
                .map(|list| Box::new(list) as _),
            Self::Path(seal) => {
                let path = match part {
                    Part::List => files::list_path(seal),
                    Part::StagedList => files::staged_list_path(seal),
                    Part::Entry(sequence) => files::entry_path(seal, sequence),
                };
                // Opening a pipe would wait for ever.
                path.is_file()
                    .then(|| File::open(path))
                    .transpose()?
                    .map(|file| Box::new(file) as _)
            }
            Self::Remote { fetch, .. } => {
                let suffix = match part {
                    Part::List => ".rows".into(),
                    Part::StagedList => return Ok(None),
                    Part::Entry(sequence) => format!(".log/{sequence}.jsonl"),
                };
                let out = tempfile::spooled_tempfile(1 << 20);
                let mut file = Limited { out, left: MAX_FETCHED_BYTES };
                let is_there = fetch.fetch(&suffix, &mut file)?;
                file.out.rewind()?;
                is_there.then(|| Box::new(file.out) as _)
            }
        })
    }

    /// The index that the seal's writers keep.
    pub fn shared_index(&self) -> Option<PathBuf> {
        let Self::Path(seal) = self else { return None };
        Some(fs::resolved(&files::index_path(seal)))
    }
}

struct Limited<W> {
    out: W,
    left: u64,
}

impl<W: Write> Write for Limited<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let left = self.left.checked_sub(bytes.len() as u64);
        self.left = left.ok_or_else(|| files::invalid("it is too large"))?;
        self.out.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
