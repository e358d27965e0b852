//! Files that appear whole or not at all, and the state file.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use pinproof_core::seal::SealState;
use tempfile::NamedTempFile;

use crate::Error;

pub(super) fn error_at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::File { path: path.into(), cause }
}

pub(super) fn invalid(why: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.to_string())
}

/// Follows links, so that two names for one file share its side files and a rename keeps the link.
fn resolved(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.into())
}

pub(super) fn is_same(one: &Path, other: &Path) -> bool {
    let [one, other] = [one, other].map(|path| std::path::absolute(resolved(path)).ok());
    one == other
}

pub(super) fn list_path(seal: &Path) -> PathBuf {
    let named = seal.with_added_extension("rows");
    if named.exists() { named } else { resolved(seal).with_added_extension("rows") }
}

/// Where a new row list waits until its seal is in place, so that the last seal never lacks its own.
pub(super) fn staged_list_path(seal: &Path) -> PathBuf {
    resolved(&list_path(seal)).with_added_extension("new")
}

/// Puts the waiting list in the place of the one before it.
pub(super) fn promote_list(seal: &Path) -> Result<(), Error> {
    let list = resolved(&list_path(seal));
    fs::rename(staged_list_path(seal), &list).map_err(error_at(&list))
}

/// At most `limit` bytes of a file, and one more if it has them, so that its parser can refuse it.
pub(super) fn read(path: &Path, limit: usize) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(error_at(path))
}

/// A link that leads nowhere counts, so that it is an error and not an absence.
pub(super) fn is_present(path: &Path) -> bool {
    !path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

/// A file that takes the place of any other at its path once it is complete.
pub(super) struct Replacement {
    temp: BufWriter<NamedTempFile>,
    path: PathBuf,
}

impl Replacement {
    pub fn new(path: &Path) -> Result<Self, Error> {
        let path = resolved(path);
        let folder = path.parent().unwrap_or(Path::new(""));
        // With the permissions of any new file, where a temporary one would be private.
        let temp = tempfile::Builder::new().make_in(folder, |name| File::create_new(name));
        Ok(Self { temp: BufWriter::new(temp.map_err(error_at(&path))?), path })
    }

    pub fn write_line(&mut self, line: &str) -> Result<(), Error> {
        writeln!(self.temp, "{line}").map_err(error_at(&self.path))
    }

    /// Gets all of it onto the disk, so that little can fail in [`Self::commit`].
    pub fn sync(&mut self) -> Result<(), Error> {
        let synced = self.temp.flush().and_then(|()| self.temp.get_ref().as_file().sync_all());
        synced.map_err(error_at(&self.path))
    }

    pub fn commit(mut self) -> Result<(), Error> {
        self.sync()?;
        let (temp, _) = self.temp.into_parts();
        temp.persist(&self.path).map(drop).map_err(|failure| error_at(&self.path)(failure.error))
    }
}

/// Runs `change` on the state, with other processes shut out, and stores the result if it differs.
/// A damaged file is an error, and is never replaced.
pub(super) fn update_state<T>(
    path: &Path,
    change: impl FnOnce(&mut SealState) -> T,
) -> Result<T, Error> {
    let path = resolved(path);
    // The file itself is replaced on each write, so a lock on it would not hold.
    let lock = File::options().create(true).append(true).open(path.with_added_extension("lock"));
    let _lock = lock.and_then(|file| file.lock().map(|()| file)).map_err(error_at(&path))?;
    let old = match is_present(&path).then(|| read(&path, SealState::MAX_BYTES)).transpose()? {
        // An empty file, as `touch` and `mktemp` make, is a new state. We never write one.
        Some(file) if !file.is_empty() => {
            SealState::parse(&file).map_err(invalid).map_err(error_at(&path))?
        }
        _ => SealState::default(),
    };
    let mut new = old.clone();
    let outcome = change(&mut new);
    if new != old {
        let mut file = Replacement::new(&path)?;
        file.write_line(&format!("{:#}", new.to_json()))?;
        file.commit()?;
    }
    Ok(outcome)
}
