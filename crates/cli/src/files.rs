//! Small files, read whole and written whole.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use pinproof_core::encoding::{Printable, decode_text};
use tempfile::NamedTempFile;
use zeroize::Zeroizing;

const MAX_KEY_BYTES: usize = 64 << 10;
const MAX_PEM_BYTES: usize = 4 << 20;

/// Who may read a file.
#[derive(Clone, Copy)]
pub enum Access {
    /// Its owner.
    Private = 0o600,
    /// Anyone.
    Public = 0o644,
}

/// At most `limit` bytes of a file, and one more if it has them, so that its parser can refuse it.
pub fn read(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    read_into(path, limit, &mut bytes).map(|()| bytes)
}

/// As [`read`], for a file that may hold a secret.
pub fn read_secret(path: &Path, limit: usize) -> Result<Zeroizing<Vec<u8>>> {
    // Room for all of it, so that growing leaves no copy behind.
    let mut bytes = Zeroizing::new(Vec::with_capacity(2 * limit));
    read_into(path, limit, &mut bytes).map(|()| bytes)
}

/// A key file of either half.
pub fn read_key(path: &Path) -> Result<Zeroizing<Vec<u8>>> {
    let bytes = read_secret(path, MAX_KEY_BYTES)?;
    ensure!(
        bytes.len() <= MAX_KEY_BYTES,
        "{} is over 64 KiB, too large to be a key",
        path.display()
    );
    Ok(bytes)
}

/// PEM certificates or a TLS key, as any editor saves them, in the UTF-8 that rustls reads.
pub fn read_pem(path: &Path) -> Result<Zeroizing<Vec<u8>>> {
    let bytes = read_secret(path, MAX_PEM_BYTES)?;
    ensure!(bytes.len() <= MAX_PEM_BYTES, "{} is over 4 MiB", path.display());
    Ok(decode_text(&bytes).map(|text| text.into_owned().into_bytes().into()).unwrap_or(bytes))
}

fn read_into(path: &Path, limit: usize, bytes: &mut Vec<u8>) -> Result<()> {
    let read = File::open(path).and_then(|file| file.take(limit as u64 + 1).read_to_end(bytes));
    read.map(drop).with_context(|| format!("cannot read {}", path.display()))
}

/// Whether a file's name has this extension, in any case.
pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// Checks that a key's id can be the start of a file's name.
pub fn check_key_id(id: &str) -> Result<()> {
    let is_unsafe = |c| matches!(c, '/' | '\\') || Printable::escapes(c);
    ensure!(
        !id.is_empty() && !id.contains(is_unsafe),
        "the key id names a file, so it cannot be empty or hold a slash or a control character"
    );
    Ok(())
}

/// Makes a folder, and any above it, that only its owner can enter.
pub fn create_private_folder(path: &Path) -> Result<()> {
    let mut folder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
    folder.recursive(true).create(path).with_context(|| format!("cannot create {}", path.display()))
}

/// Writes a file that appears whole or not at all, and never in place of another.
pub fn write_new(path: &Path, bytes: &[u8], access: Access) -> Result<()> {
    let written = write_temp(path, bytes, access)
        .and_then(|temp_file| Ok(temp_file.persist_noclobber(path)?));
    written.map(drop).with_context(|| format!("cannot write {}", path.display()))
}

/// Writes a file so that a reader sees the old one or the new one, whole. A link stays a link.
pub fn replace(path: &Path, bytes: &[u8], access: Access) -> Result<()> {
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let written = match target.metadata() {
        // Such as /dev/stdout, which is written to and not replaced.
        Ok(found) if !found.is_file() => fs::write(path, bytes),
        _ => write_temp(&target, bytes, access)
            .and_then(|temp_file| Ok(temp_file.persist(&target).map(drop)?)),
    };
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// It is private until all of it is written.
fn write_temp(path: &Path, bytes: &[u8], access: Access) -> io::Result<NamedTempFile> {
    let mut temp_file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    temp_file.write_all(bytes)?;
    #[cfg(unix)]
    temp_file
        .as_file()
        .set_permissions(std::os::unix::fs::PermissionsExt::from_mode(access as u32))?;
    #[cfg(not(unix))]
    let _ = access;
    temp_file.as_file().sync_all()?;
    Ok(temp_file)
}
