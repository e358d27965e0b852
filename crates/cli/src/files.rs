//! Small files, with errors that name them.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use pinproof_core::encoding::{Printable, decode_text};
use pinproof_io::fs::{self, Permissions};
use pinproof_signer::KeySource;
use zeroize::Zeroizing;

const MAX_PEM_BYTES: usize = 4 << 20;

fn cannot(verb: &str, path: &Path) -> String {
    format!("cannot {verb} {}", path.display())
}

/// At most `limit` bytes of a file, and one more if it has them, so that its parser can refuse it.
pub fn read(path: &Path, limit: usize) -> Result<Vec<u8>> {
    fs::read(path, limit).with_context(|| cannot("read", path))
}

/// As [`read`], for a file that may hold a secret.
pub fn read_secret(path: &Path, limit: usize) -> Result<Zeroizing<Vec<u8>>> {
    fs::read_secret(path, limit).with_context(|| cannot("read", path))
}

/// A key file of either half.
pub fn read_key(path: &Path) -> Result<Zeroizing<Vec<u8>>> {
    let bytes = read_secret(path, KeySource::MAX_BYTES)?;
    ensure!(
        bytes.len() <= KeySource::MAX_BYTES,
        "{} is over 64 KiB, too large to be a key",
        path.display()
    );
    Ok(bytes)
}

/// PEM certificates or a TLS key, as any editor saves them, in the UTF-8 that rustls reads.
pub fn read_pem(path: &Path) -> Result<Zeroizing<Vec<u8>>> {
    let bytes = read_secret(path, MAX_PEM_BYTES)?;
    ensure!(bytes.len() <= MAX_PEM_BYTES, "{} is over 4 MiB", path.display());
    let text = decode_text(&bytes).with_context(|| format!("{} is not PEM", path.display()))?;
    Ok(text.into_owned().into_bytes().into())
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
    fs::create_private_folder(path).with_context(|| cannot("create", path))
}

/// Writes a file that appears whole or not at all, and never in place of another.
pub fn write_new(path: &Path, bytes: &[u8], permissions: Permissions) -> Result<()> {
    fs::write_new(path, bytes, permissions).with_context(|| cannot("write", path))
}

/// Writes a file so that a reader sees the old one or the new one, whole.
pub fn replace(path: &Path, bytes: &[u8], permissions: Permissions) -> Result<()> {
    let written = match path.metadata() {
        // Such as /dev/stdout, which is written to and not replaced.
        Ok(found) if !found.is_file() => std::fs::write(path, bytes),
        _ => fs::replace(path, bytes, permissions),
    };
    written.with_context(|| cannot("write", path))
}
