use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use pinproof_core::agent::{DocumentError, Memory};
use pinproof_core::encoding::Printable;

use crate::local::read_if_present;

/// Where a verifier keeps its [`Memory`]. Clones share it.
#[derive(Clone, Debug)]
pub struct PinStore(Place);

#[derive(Clone, Debug)]
enum Place {
    Process(Arc<Mutex<Memory>>),
    File(PathBuf, Arc<Mutex<Option<Loaded>>>),
}

/// A write that would only move the time at which a key was last seen waits this long after the last.
const SIGHTINGS_GAP: Duration = Duration::from_secs(60);

/// The two files as they were last read or written, which spares parsing them while they are the same.
#[derive(Debug)]
struct Loaded {
    files: [Option<Vec<u8>>; 2],
    /// What they hold, and any later sightings.
    memory: Memory,
    written: Option<Instant>,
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
        Self(Place::File(path.into(), Arc::default()))
    }

    /// Runs `change` on the memory, with other threads and processes shut out, and stores the
    /// result if it differs. This blocks.
    pub fn update<T>(&self, change: impl FnOnce(&mut Memory) -> T) -> Result<T, PinStoreError> {
        match &self.0 {
            Place::Process(memory) => {
                Ok(change(&mut memory.lock().unwrap_or_else(PoisonError::into_inner)))
            }
            Place::File(path, loaded) => update_files(
                path,
                &mut loaded.lock().unwrap_or_else(PoisonError::into_inner),
                change,
            ),
        }
    }

    pub(crate) fn is_on_disk(&self) -> bool {
        matches!(self.0, Place::File(..))
    }
}

pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> PinStoreError {
    move |cause| PinStoreError { path: path.into(), cause }
}

/// Shuts other processes out, and gives the paths of the pin file and the state file.
pub(crate) fn lock(path: &Path) -> io::Result<(File, [PathBuf; 2])> {
    // Through any link, so that two names for one file share its lock and a rename keeps the link.
    let pins = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let [state, lock] = ["state", "lock"].map(|ending| pins.with_added_extension(ending));
    // The pin file itself is replaced on each write, so a lock on it would not hold.
    let lock = File::options().create(true).append(true).open(&lock)?;
    lock.lock().map(|()| (lock, [pins, state]))
}

pub(crate) fn invalid(error: DocumentError) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}

fn update_files<T>(
    path: &Path,
    last: &mut Option<Loaded>,
    change: impl FnOnce(&mut Memory) -> T,
) -> Result<T, PinStoreError> {
    let (_lock, [pins, state]) = lock(path).map_err(at(path))?;
    let read = |path| read_if_present(path, Memory::MAX_BYTES).map_err(at(path));
    let files = [read(&pins)?, read(&state)?];
    // It is put back only if all goes well, so that nothing is believed that was not stored.
    let mut loaded = match last.take() {
        Some(same) if same.files == files => same,
        other => {
            let written = other.and_then(|it| it.written);
            Loaded { memory: parse(&files, [&pins, &state])?, files, written }
        }
    };
    let old = loaded.memory.clone();
    let (outcome, new) = (change(&mut loaded.memory), &loaded.memory);
    let is_due = loaded.written.is_none_or(|written| written.elapsed() >= SIGHTINGS_GAP);
    if *new != old && (is_due || !new.is_same_but_for_sightings(&old)) {
        // The state first: if the pins do not follow, it is stricter than they are and never looser.
        let [pin_file, state_file] = &mut loaded.files;
        for (path, file, old, new) in [
            (&state, state_file, old.state_json(), new.state_json()),
            (&pins, pin_file, old.pins_json(), new.pins_json()),
        ] {
            if new != old {
                replace(path, file.insert(format!("{new:#}\n").into())).map_err(at(path))?;
            }
        }
        loaded.written = Some(Instant::now());
    }
    *last = Some(loaded);
    Ok(outcome)
}

fn parse(
    [pin_file, state_file]: &[Option<Vec<u8>>; 2],
    [pins, state]: [&Path; 2],
) -> Result<Memory, PinStoreError> {
    let memory = match pin_file {
        // Such as `touch` and `mktemp` make. No write of ours leaves one.
        Some(file) if !file.is_empty() => {
            Memory::parse_pins(file).map_err(invalid).map_err(at(pins))?
        }
        _ => Memory::default(),
    };
    match state_file {
        Some(file) => memory.with_state(file).map_err(invalid).map_err(at(state)),
        None => Ok(memory),
    }
}

/// A reader sees the old file or the new one, whole. It is private to its owner.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}
