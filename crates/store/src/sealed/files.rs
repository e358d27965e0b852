//! The files of a seal on this machine, and its state file.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use futures_timer::Delay;
use pinproof_core::seal::{RowChange, Seal, SealState};
use pinproof_io::fs::{self, AtomicFile, Permissions, resolved};

use super::index::Index;
use super::lines;
use crate::Error;

/// How long a job waits for its turn at a seal.
const LOCK_TIMEOUT: Duration = Duration::from_secs(600);
const LOCK_POLL: Duration = Duration::from_millis(7);

pub(crate) fn error_at(path: &Path) -> impl Fn(io::Error) -> Error + use<> {
    let path = path.to_owned();
    move |cause| Error::File { path: path.clone(), cause }
}

pub(crate) fn invalid(why: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.to_string())
}

/// If the seal is a link, its other files are beside that, or else beside the file that it leads to.
fn beside(seal: &Path, extension: &str) -> PathBuf {
    let named = seal.with_added_extension(extension);
    if named.exists() { named } else { resolved(seal).with_added_extension(extension) }
}

pub(crate) fn list_path(seal: &Path) -> PathBuf {
    beside(seal, "rows")
}

pub(crate) fn index_path(seal: &Path) -> PathBuf {
    beside(seal, "index")
}

pub(crate) fn log_path(seal: &Path) -> PathBuf {
    beside(seal, "log")
}

pub(crate) fn entry_path(seal: &Path, sequence: u64) -> PathBuf {
    log_path(seal).join(format!("{sequence}.jsonl"))
}

/// Where a new row list waits until its seal is in place, so that the last seal never lacks its own.
pub(crate) fn staged_list_path(seal: &Path) -> PathBuf {
    resolved(&list_path(seal)).with_added_extension("new")
}

/// Puts the waiting list in the place of the one before it.
pub(crate) fn promote_list(seal: &Path) -> Result<(), Error> {
    let list = resolved(&list_path(seal));
    std::fs::rename(staged_list_path(seal), &list)
        .and_then(|()| fs::sync_folder_of(&list))
        .map_err(error_at(&list))
}

/// Gives `path` the permissions of the row list, since it shows the same ids.
pub(crate) fn share_like_list(seal: &Path, path: &Path) -> io::Result<()> {
    let Ok(list) = list_path(seal).metadata() else { return Ok(()) };
    #[allow(unused_mut, reason = "only Unix has modes")]
    let mut permissions = list.permissions();
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        let mode = permissions.mode() & 0o666 | 0o600;
        permissions.set_mode(if path.is_dir() { mode | (mode & 0o444) >> 2 } else { mode });
    }
    std::fs::set_permissions(path, permissions)
}

/// A seal of version 1 has no index and no log, so files with those names may be something else of the user's.
pub(crate) fn check_upgradable(path: &Path, seal: &Seal) -> Result<(), Error> {
    let (index, log) = (index_path(path), log_path(path));
    let is_index =
        || index.is_file() && Index::open(&index).is_ok_and(|own| own.newest().is_some());
    let other = match seal.version() {
        1 if is_present(&index) && !is_index() => &index,
        1 if is_present(&log) && !log.is_dir() => &log,
        _ => return Ok(()),
    };
    Err(error_at(other)(invalid("the seal needs this name, so move the file or the seal")))
}

/// The bytes of a seal's file.
pub(crate) fn seal_file(seal: &Seal) -> String {
    format!("{:#}\n", seal.to_json())
}

pub(crate) fn write_seal(path: &Path, seal: &Seal) -> Result<(), Error> {
    fs::replace(path, seal_file(seal).as_bytes(), Permissions::Inherited).map_err(error_at(path))
}

/// Any entry with its number is one that was never published, or is of a line that was given up.
pub(crate) fn write_entry(path: &Path, seal: &Seal, changes: &[RowChange]) -> Result<(), Error> {
    let (log, entry) = (log_path(path), entry_path(path, seal.sequence()));
    if !log.is_dir() {
        let made = std::fs::create_dir(&log).and_then(|()| share_like_list(path, &log));
        made.and_then(|()| fs::sync_folder_of(&log)).map_err(error_at(&log))?;
    }
    let write = |mut file| lines::write_entry(&mut file, seal, changes).map(|()| file);
    let file = AtomicFile::create(&entry, Permissions::Inherited).and_then(write);
    file.and_then(AtomicFile::commit).map_err(error_at(&entry))
}

/// The right to write a seal's files. The system takes it back from a process that dies.
pub(crate) struct Lock(File);

impl Lock {
    /// `None` while another writer has it.
    pub fn try_take(seal: &Path) -> Result<Option<Self>, Error> {
        let path = resolved(seal).with_added_extension("lock");
        // Opening a pipe would wait for ever.
        if path.exists() && !path.is_file() {
            return Err(error_at(&path)(invalid("it is not a regular file")));
        }
        // Another user's file need only be readable.
        let made = File::options().create(true).append(true).open(&path);
        let file = made.or_else(|error| File::open(&path).map_err(|_| error));
        let file = file.map_err(error_at(&path))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(Error::File { path, cause }),
        }
    }

    /// It polls, since waiting on a thread of the pool could keep the holder from finishing.
    pub async fn take(seal: &Path) -> Result<Self, Error> {
        let start = Instant::now();
        while start.elapsed() < LOCK_TIMEOUT {
            match Self::try_take(seal)? {
                Some(lock) => return Ok(lock),
                None => Delay::new(LOCK_POLL).await,
            }
        }
        Err(busy(seal))
    }

    /// As [`Self::take`], for a caller that may block.
    pub fn wait_for(seal: &Path) -> Result<Self, Error> {
        let start = Instant::now();
        while start.elapsed() < LOCK_TIMEOUT {
            match Self::try_take(seal)? {
                Some(lock) => return Ok(lock),
                None => std::thread::sleep(LOCK_POLL),
            }
        }
        Err(busy(seal))
    }
}

/// A child that was forked meanwhile has the file open too, and would keep it locked.
impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

fn busy(seal: &Path) -> Error {
    Error::conflict(format!("another writer has held {} for ten minutes", seal.display()))
}

/// At most `limit` bytes of a file, and one more if it has them, so that its parser can refuse it.
pub(crate) fn read(path: &Path, limit: usize) -> Result<Vec<u8>, Error> {
    fs::read(path, limit).map_err(error_at(path))
}

/// A link that leads nowhere counts, so that it is an error and not an absence.
pub(crate) fn is_present(path: &Path) -> bool {
    !path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

pub(crate) fn remove_if_present(path: &Path) -> io::Result<()> {
    if is_present(path) { std::fs::remove_file(path) } else { Ok(()) }
}

/// A damaged file is an error, and is never replaced.
pub(crate) fn read_state(path: &Path) -> Result<SealState, Error> {
    match is_present(path).then(|| read(path, SealState::MAX_BYTES)).transpose()? {
        // An empty file, as `touch` and `mktemp` make, is a new state. We never write one.
        Some(file) if !file.is_empty() => {
            SealState::parse(&file).map_err(invalid).map_err(error_at(path))
        }
        _ => Ok(SealState::default()),
    }
}

/// Runs `change` on the state, with other processes shut out, and stores the result if it differs.
pub(crate) fn update_state<T>(
    path: &Path,
    change: impl FnOnce(&mut SealState) -> T,
) -> Result<T, Error> {
    let path = resolved(path);
    let _lock = fs::lock(&path.with_added_extension("lock")).map_err(error_at(&path))?;
    let old = read_state(&path)?;
    let mut new = old.clone();
    let outcome = change(&mut new);
    if new != old {
        let file = format!("{:#}\n", new.to_json());
        fs::replace(&path, file.as_bytes(), Permissions::Inherited).map_err(error_at(&path))?;
    }
    Ok(outcome)
}
