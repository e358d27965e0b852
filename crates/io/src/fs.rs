//! Files that are read within a limit, and written whole or not at all.

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use zeroize::Zeroizing;

pub use crate::atomic::{AtomicFile, Permissions, sync_folder_of};

/// At most `limit` bytes, and one more if there is one, so that the caller can refuse the whole.
pub fn read_from(input: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    read_into(input, limit, &mut bytes).map(|()| bytes)
}

fn read_into(input: impl Read, limit: usize, bytes: &mut Vec<u8>) -> io::Result<()> {
    input.take(limit as u64 + 1).read_to_end(bytes).map(drop)
}

/// As [`read_from`], for a file.
pub fn read(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    read_from(File::open(path)?, limit)
}

/// As [`read`], and `None` if there is no such file. A link that leads nowhere is an error.
pub fn read_if_present(path: &Path, limit: usize) -> io::Result<Option<Vec<u8>>> {
    match read(path, limit) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// As [`read`], for a file that may hold a secret.
pub fn read_secret(path: &Path, limit: usize) -> io::Result<Zeroizing<Vec<u8>>> {
    // Room for all of it, so that growing leaves no copy behind.
    let mut bytes = Zeroizing::new(Vec::with_capacity(2 * limit));
    read_into(File::open(path)?, limit, &mut bytes).map(|()| bytes)
}

/// Writes a file so that a reader sees the old one or the new one, whole. A link stays a link.
pub fn replace(path: &Path, bytes: &[u8], permissions: Permissions) -> io::Result<()> {
    let mut file = AtomicFile::create(path, permissions)?;
    file.write_all(bytes).and_then(|()| file.commit())
}

/// Writes a file that appears whole or not at all, and never in place of another.
pub fn write_new(path: &Path, bytes: &[u8], permissions: Permissions) -> io::Result<()> {
    let mut file = AtomicFile::create(path, permissions)?;
    file.write_all(bytes).and_then(|()| file.commit_new())
}

/// Shuts other threads and processes out until the result is dropped. The file is made if need be.
///
/// Use a file of its own: a lock on one that is replaced would not hold.
pub fn lock(path: &Path) -> io::Result<File> {
    let file = File::options().create(true).append(true).open(path)?;
    file.lock().map(|()| file)
}

/// Makes a folder, and any above it, that only its owner can enter.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut folder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
    folder.recursive(true).create(path)
}

/// `path` through any link, or as it is if it leads nowhere yet.
pub fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// Whether two paths name one file, which need not exist yet.
pub fn is_same(one: &Path, other: &Path) -> bool {
    let [one, other] = [one, other].map(|path| std::path::absolute(resolved(path)).ok());
    one == other
}

/// Whether a file's name has this extension, in any case.
pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}
