//! Records a signed trail of what an agent did, in a file, and reads one back.
//!
//! ```
//! use pinproof_core::keys::{PrivateKey, Signer};
//! use pinproof_core::trail::Intent;
//! use pinproof_intent::{Expected, Verdict, judge};
//! use pinproof_trail::{Options, Recorder};
//! use serde_json::json;
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("run.jsonl");
//! let key = PrivateKey::from_seed(&[7; 32]); // A real seed comes from the operating system.
//! let expected = Expected::default().key(key.public_key());
//! let intent = Intent::parse(br#"{"goal": "Tidy the login module", "allowed_paths": ["src/auth"]}"#)?;
//!
//! let recorder = Recorder::open(&path, key, Options::default().intent(intent))?;
//! let call = recorder.tool_start("read_file", &json!({"path": "src/auth/login.py"}))?;
//! recorder.tool_end(call, "def login(): pass")?;
//! recorder.close(None)?;
//!
//! let report = judge(&pinproof_trail::read(&path, None)?, &expected);
//! assert_eq!(report.verdict(), Verdict::Verified);
//! # Ok(())
//! # }
//! ```

mod files;
mod options;
mod recorder;

use std::path::{Path, PathBuf};

use pinproof_core::encoding::{DocumentError, Printable};
use pinproof_core::trail::{Checkpoint, Openings, Trail, WriteError};

pub use crate::options::Options;
pub use crate::recorder::Recorder;

/// Why nothing was recorded or read. The message is safe to show in a terminal.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Error {
    #[error("cannot use {}: {cause}", Printable::new(&path.to_string_lossy()))]
    File { path: PathBuf, cause: std::io::Error },
    #[error("cannot use {}: {cause}", Printable::new(&path.to_string_lossy()))]
    Invalid { path: PathBuf, cause: DocumentError },
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error("the payload is not JSON: {0}")]
    Payload(#[from] serde_json::Error),
    #[error("the trail has not only grown since its checkpoint: {0}")]
    RolledBack(DocumentError),
    #[error("the trail declares another intent, which holds for the whole file; start a new one")]
    OtherIntent,
    #[error("the trail is at its limit of {} bytes; start a new one", Trail::MAX_BYTES)]
    Full,
    #[error("the recorder is closed")]
    Closed,
    #[error("the recorder belongs to the process that opened it, and this is a fork")]
    Forked,
    #[error("{0}")]
    Randomness(std::io::Error),
}

/// Reads the trail at `path`, with the withheld content that the file `openings` has.
pub fn read(path: &Path, openings: Option<&Path>) -> Result<Trail, Error> {
    read_with_bytes(path, openings).map(|(trail, _)| trail)
}

/// As [`read`], with the very bytes that were read, which a timestamp is held to.
pub fn read_with_bytes(path: &Path, openings: Option<&Path>) -> Result<(Trail, Vec<u8>), Error> {
    let openings =
        openings.map(|path| files::parse(path, Trail::MAX_BYTES, Openings::parse)).transpose()?;
    let file = files::read(path, Trail::MAX_BYTES)?;
    let trail = Trail::read(&file, &openings.unwrap_or_default());
    Ok((trail.map_err(|cause| Error::Invalid { path: path.into(), cause })?, file))
}

/// Reads a checkpoint's file.
pub fn read_checkpoint(path: &Path) -> Result<Checkpoint, Error> {
    files::parse(path, Checkpoint::MAX_BYTES, Checkpoint::parse)
}
