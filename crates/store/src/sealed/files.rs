//! Where the files of a seal are, and its state file.

use std::io;
use std::path::{Path, PathBuf};

use pinproof_core::seal::SealState;
use pinproof_io::fs::{self, Permissions, resolved};

use crate::Error;

pub(crate) fn error_at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::File { path: path.into(), cause }
}

pub(crate) fn invalid(why: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.to_string())
}

pub(crate) fn list_path(seal: &Path) -> PathBuf {
    let named = seal.with_added_extension("rows");
    if named.exists() { named } else { resolved(seal).with_added_extension("rows") }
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

/// At most `limit` bytes of a file, and one more if it has them, so that its parser can refuse it.
pub(crate) fn read(path: &Path, limit: usize) -> Result<Vec<u8>, Error> {
    fs::read(path, limit).map_err(error_at(path))
}

/// A link that leads nowhere counts, so that it is an error and not an absence.
pub(crate) fn is_present(path: &Path) -> bool {
    !path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

/// Runs `change` on the state, with other processes shut out, and stores the result if it differs.
/// A damaged file is an error, and is never replaced.
pub(crate) fn update_state<T>(
    path: &Path,
    change: impl FnOnce(&mut SealState) -> T,
) -> Result<T, Error> {
    let path = resolved(path);
    let _lock = fs::lock(&path.with_added_extension("lock")).map_err(error_at(&path))?;
    let old = match is_present(&path).then(|| read(&path, SealState::MAX_BYTES)).transpose()? {
        // An empty file, as `touch` and `mktemp` make, is a new state. We never write one.
        Some(file) if !file.is_empty() => {
            SealState::parse(&file).map_err(invalid).map_err(error_at(&path))?
        }
        _ => SealState::default(),
    };
    let mut new = old.clone();
    let outcome = change(&mut new);
    if new != old {
        let file = format!("{:#}\n", new.to_json());
        fs::replace(&path, file.as_bytes(), Permissions::Inherited).map_err(error_at(&path))?;
    }
    Ok(outcome)
}
