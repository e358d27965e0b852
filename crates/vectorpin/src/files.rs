//! Small files, read whole.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use pinproof_cli::files::read;
use pinproof_core::encoding::decode_text;
use pinproof_core::vector::Pin;

const MAX_SOURCE_BYTES: usize = 256 << 20;

/// Checks that none of `written` would take the place of another, or of one of `kept`.
pub fn check_distinct(written: &[Option<&Path>], kept: &[Option<&Path>]) -> Result<()> {
    for (index, path) in
        written.iter().enumerate().filter_map(|(index, path)| Some((index, (*path)?)))
    {
        let mut others = written[..index].iter().chain(kept).flatten();
        ensure!(
            others.all(|other| !pinproof_io::fs::is_same(other, path)),
            "{} is named for two things",
            path.display()
        );
    }
    Ok(())
}

/// Whether a file starts as a seal, a row list, a state or a signed report does.
pub fn is_seal_file(path: &Path) -> bool {
    let start = read(path, 1 << 20).unwrap_or_default();
    let start = String::from_utf8_lossy(&start);
    let markers = [
        "\"pinproof_seal_",
        "\"pinproof_report_version",
        "\"pinproof_state_version",
        "\",\"hash\":\"sha256:",
        "SQLite format 3\0",
    ];
    // A finding can quote anything, but has its quotation marks escaped.
    markers.iter().any(|marker| {
        start.match_indices(marker).any(|(offset, _)| !start[..offset].ends_with(['\\', ':']))
    })
}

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
        let offset = error.utf8_error().valid_up_to();
        anyhow!("{} is not UTF-8 at byte {offset}; a pin signs text as UTF-8", path.display())
    })
}

/// A stored pin, without what editors and shells add. One that is too long or is not text is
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
