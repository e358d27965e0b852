use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use pinproof_core::agent::{DocumentError, Evidence, PinState};
use pinproof_core::encoding::Printable;
use pinproof_io::fs::Permissions::Private;
use pinproof_io::fs::{read_if_present, replace};

use crate::stamp::Stamp;

/// Where a verifier keeps its [`PinState`]. Clones share it.
#[derive(Clone, Debug)]
pub struct PinStore(Backend);

#[derive(Clone, Debug)]
enum Backend {
    InMemory(Arc<Mutex<PinState>>),
    File(PathBuf, Arc<Mutex<Option<Loaded>>>),
}

/// A write that would only move the time at which a key was last seen waits this long after the last.
const LAST_SEEN_WRITE_INTERVAL: Duration = Duration::from_secs(60);
/// On NFS, the longest that another machine's write can go unseen.
const REOPEN_INTERVAL: Duration = Duration::from_millis(1);

/// The two files as they were last read or written, which spares parsing them while they are the same.
#[derive(Debug)]
struct Loaded {
    files: [Option<Vec<u8>>; 2],
    /// What they hold, and any later `last_seen` times.
    pin_state: PinState,
    written: Option<Instant>,
    /// The state file's path, and the stamps that the two had before they were read.
    stamps: Option<(PathBuf, [Stamp; 2])>,
    /// When the two were last opened, and not merely looked up.
    opened: Instant,
}

impl Loaded {
    fn is_due(&self) -> bool {
        self.written.is_none_or(|written| written.elapsed() >= LAST_SEEN_WRITE_INTERVAL)
    }

    /// Whether the files are still those that were read. `path` is as it was given, so a link is followed anew.
    fn is_current(&mut self, path: &Path) -> bool {
        let must_open = self.opened.elapsed() >= REOPEN_INTERVAL;
        let stamp = if must_open { Stamp::of } else { Stamp::cached };
        if must_open {
            self.opened = Instant::now();
        }
        self.stamps.as_ref().is_some_and(|(state, stamps)| {
            stamps[0] != Stamp::Absent && [path, state].map(stamp) == stamps.map(Some)
        })
    }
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
        Self::holding(PinState::default())
    }

    /// As [`Self::in_memory`], starting from pins that were kept elsewhere.
    pub fn holding(pin_state: PinState) -> Self {
        Self(Backend::InMemory(Arc::new(pin_state.into())))
    }

    /// A pin file that the reference SDKs can read, which need not exist yet. Beside it go
    /// `FILE.state`, with the revocations seen, and `FILE.lock`.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self(Backend::File(path.into(), Arc::default()))
    }

    /// Runs `change` on the pin state, with other threads and processes shut out, and stores the
    /// result if it differs. This blocks.
    pub fn update<T>(&self, change: impl FnOnce(&mut PinState) -> T) -> Result<T, PinStoreError> {
        match &self.0 {
            Backend::InMemory(pin_state) => {
                Ok(change(&mut pin_state.lock().unwrap_or_else(PoisonError::into_inner)))
            }
            Backend::File(path, loaded) => update_files(
                path,
                &mut loaded.lock().unwrap_or_else(PoisonError::into_inner),
                change,
            ),
        }
    }

    /// Runs the `steps` of a verification with this `evidence`, if that needs no waiting: no file is locked, read
    /// or written. That is so while the files stay as they are, and the issuer's key is already pinned.
    pub(crate) fn try_verify<T>(
        &self,
        evidence: &Evidence,
        steps: impl FnOnce(&mut PinState) -> T,
    ) -> Option<T> {
        match &self.0 {
            Backend::InMemory(_) => self.update(steps).ok(),
            Backend::File(path, loaded) => {
                verify_unchanged(path, || loaded.try_lock().ok(), evidence, steps)
            }
        }
    }

    /// Runs them in any case, perhaps twice. This blocks.
    pub(crate) fn verify<T>(
        &self,
        evidence: &Evidence,
        steps: impl Fn(&mut PinState) -> T,
    ) -> Result<T, PinStoreError> {
        let unchanged = match &self.0 {
            Backend::InMemory(_) => None,
            Backend::File(path, loaded) => {
                verify_unchanged(path, || loaded.lock().ok(), evidence, &steps)
            }
        };
        unchanged.map_or_else(|| self.update(steps), Ok)
    }

    pub(crate) fn is_on_disk(&self) -> bool {
        matches!(self.0, Backend::File(..))
    }
}

pub(crate) fn error_at(path: &Path) -> impl Fn(io::Error) -> PinStoreError {
    move |cause| PinStoreError { path: path.into(), cause }
}

/// Shuts other processes out, and gives the paths of the pin file and the state file.
pub(crate) fn lock(path: &Path) -> io::Result<(File, [PathBuf; 2])> {
    // Through any link, so that two names for one file share its lock and a rename keeps the link.
    let pins = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let [state, lock] = ["state", "lock"].map(|extension| pins.with_added_extension(extension));
    Ok((pinproof_io::fs::lock(&lock)?, [pins, state]))
}

pub(crate) fn invalid(error: DocumentError) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}

/// Runs `steps` on a copy of the few records that they can read. `None` if the files have changed or must.
fn verify_unchanged<'a, T>(
    path: &Path,
    loaded: impl Fn() -> Option<MutexGuard<'a, Option<Loaded>>>,
    evidence: &Evidence,
    steps: impl FnOnce(&mut PinState) -> T,
) -> Option<T> {
    let copy = |loaded: &mut Loaded| {
        loaded.is_current(path).then(|| (loaded.pin_state.part(evidence.keys()), loaded.is_due()))
    };
    let (old, is_due) = loaded()?.as_mut().and_then(copy)?;
    let mut new = old.clone();
    let outcome = steps(&mut new);
    if new != old {
        if is_due || !new.eq_ignoring_last_seen(&old) {
            return None;
        }
        loaded()?.as_mut()?.pin_state.merge_last_seen(&new);
    }
    Some(outcome)
}

fn update_files<T>(
    path: &Path,
    last: &mut Option<Loaded>,
    change: impl FnOnce(&mut PinState) -> T,
) -> Result<T, PinStoreError> {
    let (_lock, [pins, state]) = lock(path).map_err(error_at(path))?;
    let read = |path| read_if_present(path, PinState::MAX_BYTES).map_err(error_at(path));
    let (opened, stamps) = (Instant::now(), Stamp::settled(&pins).zip(Stamp::settled(&state)));
    let files = [read(&pins)?, read(&state)?];
    // It is put back only if all goes well, so that nothing is believed that was not stored.
    let mut loaded = match last.take() {
        Some(same) if same.files == files => same,
        other => {
            let written = other.and_then(|loaded| loaded.written);
            let pin_state = parse(&files, [&pins, &state])?;
            Loaded { pin_state, files, written, stamps: None, opened }
        }
    };
    loaded.stamps = stamps.map(|stamps| (state.clone(), stamps.into()));
    let is_due = loaded.is_due();
    let old = loaded.pin_state.clone();
    let (outcome, new) = (change(&mut loaded.pin_state), &loaded.pin_state);
    if *new != old && (is_due || !new.eq_ignoring_last_seen(&old)) {
        // The state first: if the pins do not follow, it is stricter than they are and never looser.
        let [pin_file, state_file] = &mut loaded.files;
        for (path, file, old, new) in [
            (&state, state_file, old.state_json(), new.state_json()),
            (&pins, pin_file, old.pins_json(), new.pins_json()),
        ] {
            if new != old {
                replace(path, file.insert(format!("{new:#}\n").into()), Private)
                    .map_err(error_at(path))?;
            }
        }
        (loaded.written, loaded.stamps) = (Some(Instant::now()), None);
    }
    *last = Some(loaded);
    Ok(outcome)
}

fn parse(
    [pin_file, state_file]: &[Option<Vec<u8>>; 2],
    [pins, state]: [&Path; 2],
) -> Result<PinState, PinStoreError> {
    let pin_state = match pin_file {
        // An empty file, as from `touch` or `mktemp`, has no pins. No write of ours leaves one.
        Some(file) if !file.is_empty() => {
            PinState::parse_pins(file).map_err(invalid).map_err(error_at(pins))?
        }
        _ => PinState::default(),
    };
    match state_file {
        Some(file) => pin_state.with_state(file).map_err(invalid).map_err(error_at(state)),
        None => Ok(pin_state),
    }
}
