//! Files that only grow, a whole line at a time.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use pinproof_core::encoding::DocumentError;

use crate::Error;

pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::File { path: path.into(), cause }
}

pub(crate) fn parse<T>(
    path: &Path,
    limit: usize,
    parse: impl FnOnce(&[u8]) -> Result<T, DocumentError>,
) -> Result<T, Error> {
    parse(&read(path, limit)?).map_err(|cause| Error::Invalid { path: path.into(), cause })
}

pub(crate) fn read(path: &Path, limit: usize) -> Result<Vec<u8>, Error> {
    File::open(path).and_then(|file| contents(&file, limit)).map_err(at(path))
}

fn contents(file: &File, limit: usize) -> io::Result<Vec<u8>> {
    if file.metadata()?.len() > limit as u64 {
        return Err(io::Error::other(format!("it is over the limit of {limit} bytes")));
    }
    pinproof_io::fs::read_from(file, limit)
}

/// A file that is private to its owner, and that no other recorder has.
pub(crate) struct Log {
    path: PathBuf,
    file: File,
    process: u32,
    pub length: u64,
}

impl Log {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let open = || {
            let mut options = File::options();
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
            let file = options.read(true).write(true).create(true).truncate(false).open(path)?;
            if !file.metadata()?.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            file.try_lock().map_err(|error| match error {
                TryLockError::WouldBlock => {
                    io::Error::new(io::ErrorKind::WouldBlock, "another recorder has it open")
                }
                TryLockError::Error(error) => error,
            })?;
            pinproof_io::fs::sync_folder_of(path)?;
            let (length, process) = (file.metadata()?.len(), std::process::id());
            Ok(Self { path: path.into(), length, process, file })
        };
        open().map_err(at(path))
    }

    pub fn contents(&self, limit: usize) -> Result<Vec<u8>, Error> {
        contents(&self.file, limit).map_err(at(&self.path))
    }

    pub fn cut(&mut self, length: u64) -> Result<(), Error> {
        self.file.set_len(length).map_err(at(&self.path))?;
        self.length = length;
        Ok(())
    }

    /// Gives a last line the line feed that it lacks.
    pub fn end_line(&mut self) -> Result<(), Error> {
        let mut last = *b"\n";
        if let Some(position) = self.length.checked_sub(1) {
            let read = self
                .file
                .seek(SeekFrom::Start(position))
                .and_then(|_| self.file.read_exact(&mut last));
            read.map_err(at(&self.path))?;
        }
        if last == *b"\n" { Ok(()) } else { self.append(b"\n", true) }
    }

    /// All of `bytes` or, as far as the system allows, none.
    pub fn append(&mut self, bytes: &[u8], syncs: bool) -> Result<(), Error> {
        self.check_unchanged().map_err(at(&self.path))?;
        let written =
            self.file.seek(SeekFrom::Start(self.length)).and_then(|_| self.file.write_all(bytes));
        match written.and_then(|()| if syncs { self.file.sync_data() } else { Ok(()) }) {
            Ok(()) => self.length += bytes.len() as u64,
            Err(cause) => {
                // If this fails too, the length no longer fits and nothing more is written.
                let _ = self.file.set_len(self.length);
                return Err(at(&self.path)(cause));
            }
        }
        Ok(())
    }

    pub fn sync(&self) -> Result<(), Error> {
        self.file.sync_data().map_err(at(&self.path))
    }

    /// A record that goes to a file which was cut or deleted is a record lost.
    fn check_unchanged(&self) -> io::Result<()> {
        let found = self.file.metadata()?;
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::nlink(&found) == 0 {
            return Err(io::Error::other("it has been deleted or replaced"));
        }
        match found.len() == self.length {
            true => Ok(()),
            false => Err(io::Error::other("something else has changed it")),
        }
    }
}

impl Drop for Log {
    /// A fork shares the lock, and would otherwise hold it for as long as it lives.
    fn drop(&mut self) {
        if self.process == std::process::id() {
            let _ = self.file.unlock();
        }
    }
}
