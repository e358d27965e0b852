use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use pinproof_core::agent::{DocumentError, Memory};
use pinproof_core::encoding::Printable;

use crate::local::read_if_present;

/// Where a verifier keeps its [`Memory`]. Clones share it.
#[derive(Clone, Debug)]
pub struct PinStore(Place);

#[derive(Clone, Debug)]
enum Place {
    Process(Arc<Mutex<Memory>>),
    File(PathBuf),
}

/// A pin file that could not be read or written. It is never replaced with an empty one.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {}: {cause}", Printable::new(&path.to_string_lossy()))]
pub struct PinStoreError {
    path: PathBuf,
    cause: io::Error,
}

impl PinStore {
    /// Pins that last as long as the process.
    pub fn in_memory() -> Self {
        Self(Place::Process(Arc::default()))
    }

    /// A pin file that the reference SDKs can read, which need not exist yet. Beside it go
    /// `FILE.state`, with the revocations seen, and `FILE.lock`.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self(Place::File(path.into()))
    }

    /// Runs `change` on the memory, with other threads and processes shut out, and stores the
    /// result if it differs. This blocks.
    pub fn update<T>(&self, change: impl FnOnce(&mut Memory) -> T) -> Result<T, PinStoreError> {
        match &self.0 {
            Place::Process(memory) => {
                Ok(change(&mut memory.lock().unwrap_or_else(PoisonError::into_inner)))
            }
            Place::File(path) => update_files(path, change),
        }
    }

    pub(crate) fn is_on_disk(&self) -> bool {
        matches!(self.0, Place::File(_))
    }
}

fn at(path: &Path) -> impl Fn(io::Error) -> PinStoreError {
    move |cause| PinStoreError { path: path.into(), cause }
}

fn update_files<T>(path: &Path, change: impl FnOnce(&mut Memory) -> T) -> Result<T, PinStoreError> {
    // Through any link, so that two names for one file share its lock and a rename keeps the link.
    let pins = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(at(path))?;
    let [state, lock] = ["state", "lock"].map(|ending| pins.with_added_extension(ending));
    // The pin file itself is replaced on each write, so a lock on it would not hold.
    let lock = File::options().create(true).append(true).open(&lock).map_err(at(path))?;
    lock.lock().map_err(at(path))?;

    let invalid = |error: DocumentError| io::Error::new(io::ErrorKind::InvalidData, error);
    let mut old = match read_if_present(&pins, Memory::MAX_BYTES).map_err(at(&pins))? {
        // Such as `touch` and `mktemp` make. No write of ours leaves one.
        Some(file) if !file.is_empty() => {
            Memory::parse_pins(&file).map_err(invalid).map_err(at(&pins))?
        }
        _ => Memory::default(),
    };
    if let Some(file) = read_if_present(&state, Memory::MAX_BYTES).map_err(at(&state))? {
        old = old.with_state(&file).map_err(invalid).map_err(at(&state))?;
    }
    let mut new = old.clone();
    let outcome = change(&mut new);
    if new == old {
        return Ok(outcome);
    }
    // The state first: if the pins do not follow, it is stricter than they are and never looser.
    for (path, old, new) in
        [(&state, old.state_json(), new.state_json()), (&pins, old.pins_json(), new.pins_json())]
    {
        if new != old {
            replace(path, &format!("{new:#}\n")).map_err(at(path))?;
        }
    }
    Ok(outcome)
}

/// A reader sees the old file or the new one, whole. It is private to its owner.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}
