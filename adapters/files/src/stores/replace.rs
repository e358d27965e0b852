//! Files that are read as they were at one moment, and replaced whole or not at all.

use std::fs::Metadata;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use pinproof_io::fs::{AtomicFile, Permissions};
use pinproof_store::Error;

use crate::chunks::open_regular;
use crate::{FileError, Problem};

/// A file as it was when it was first looked at, or its absence.
#[derive(Clone, Debug)]
pub(super) struct FileVersion {
    pub path: PathBuf,
    stamp: Option<Stamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stamp {
    bytes: u64,
    modified: Option<SystemTime>,
    /// The inode and its time of change, which a writer cannot set.
    #[cfg(unix)]
    inode: (u64, i64, i64),
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Self {
            bytes: file.len(),
            modified: file.modified().ok(),
            #[cfg(unix)]
            inode: (file.ino(), file.ctime(), file.ctime_nsec()),
        }
    }
}

impl FileVersion {
    pub fn of(path: &Path) -> Result<Self, FileError> {
        let stamp = match path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            found => Some(Stamp::of(&found.map_err(|error| Problem::Io(error).in_file(path))?)),
        };
        Ok(Self { path: path.into(), stamp })
    }

    pub fn exists(&self) -> bool {
        self.stamp.is_some()
    }

    /// Fails if the file is no longer this version.
    pub fn check(&self) -> Result<(), FileError> {
        match Self::of(&self.path)?.stamp == self.stamp {
            true => Ok(()),
            false => Err(self.error(Problem::Changed)),
        }
    }

    pub fn error(&self, problem: impl Into<Problem>) -> FileError {
        problem.into().in_file(&self.path)
    }

    /// Starts the next version. A link to the file stays a link.
    pub fn replacement(&self) -> Result<Replacement, FileError> {
        let file = AtomicFile::create(&self.path, Permissions::Inherited)
            .map_err(|error| self.error(error))?;
        Ok(Replacement { file, old: self.clone() })
    }
}

pub(super) struct Replacement {
    file: AtomicFile,
    old: FileVersion,
}

impl Replacement {
    /// Takes the old version's place, unless another writer has done so.
    pub fn commit(self) -> Result<(), Error> {
        let Self { mut file, old } = self;
        if !old.exists() {
            return Ok(file.commit_new().map_err(|error| old.error(error))?);
        }
        file.sync().map_err(|error| old.error(error))?;
        // The lock keeps another of our own jobs from coming between the check and the renaming.
        let locked = open_regular(&old.path).map_err(|problem| old.error(problem))?;
        locked.lock().map_err(|error| old.error(error))?;
        old.check()?;
        Ok(file.commit().map_err(|error| old.error(error))?)
    }

    /// Gives it another name in the same folder, and leaves the old version where it is.
    pub fn commit_as(self, path: &Path) -> Result<(), Error> {
        Ok(self.file.commit_as(path).map_err(|error| self.old.error(error))?)
    }
}

impl Write for Replacement {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
