//! Small files, read whole.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use pinproof_cli::files::read;
use pinproof_core::encoding::decode_text;
use pinproof_core::vector::Pin;

const MAX_SOURCE_BYTES: usize = 256 << 20;

/// The text to sign or verify, byte for byte.
pub fn read_source(path: &Path) -> Result<String> {
    let bytes = read(path, MAX_SOURCE_BYTES)?;
    ensure!(
        bytes.len() <= MAX_SOURCE_BYTES,
        "{} is over {} MiB",
        path.display(),
        MAX_SOURCE_BYTES >> 20
    );
    String::from_utf8(bytes).map_err(|error| {
        let at = error.utf8_error().valid_up_to();
        anyhow!("{} is not UTF-8 at byte {at}; a pin signs text as UTF-8", path.display())
    })
}

/// A stored pin, freed of what editors and shells add. One that is too long or is not text is
/// returned as it is, for the verifier to refuse.
pub fn read_pin(path: &Path) -> Result<Vec<u8>> {
    // Room for the longest pin in UTF-16.
    let limit = 4 * Pin::MAX_BYTES;
    let bytes = read(path, limit)?;
    Ok(match decode_text(&bytes) {
        Ok(text) if bytes.len() <= limit => text.trim().into(),
        _ => bytes,
    })
}
