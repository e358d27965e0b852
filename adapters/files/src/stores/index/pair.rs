//! Keeps the file of vectors and the side file in step, for readers and across a crash.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use pinproof_io::fs::{resolved, sync_folder_of};
use pinproof_store::Error;

use crate::stores::replace::{FileVersion, Replacement};

/// Held while both files are looked at or replaced. A file system with no locks on folders goes without.
pub(super) fn lock(vectors: &Path) -> Option<File> {
    let folder = std::path::absolute(resolved(vectors)).ok()?.with_file_name("");
    File::open(folder).ok().filter(|folder| folder.lock().is_ok())
}

fn staged(version: &FileVersion) -> PathBuf {
    resolved(&version.path).with_added_extension("deleting")
}

fn put_in_place(version: &FileVersion) -> Result<(), Error> {
    let target = resolved(&version.path);
    let renamed = fs::rename(staged(version), &target).and_then(|()| sync_folder_of(&target));
    Ok(renamed.map_err(|error| version.error(error))?)
}

/// After a deletion neither old file fits the other's new one, so both are on the disk before either is replaced.
pub(super) fn replace_both(
    (vectors, new_vectors): (&FileVersion, Replacement),
    (side, new_side): (&FileVersion, Replacement),
) -> Result<(), Error> {
    let _lock = lock(&vectors.path);
    vectors.check().and_then(|()| side.check())?;
    new_vectors.commit_as(&staged(vectors))?;
    new_side.commit_as(&staged(side))?;
    put_in_place(vectors).and_then(|()| put_in_place(side))
}

/// Finishes a deletion that was stopped between the two files, or drops one that had replaced neither.
pub(super) fn recover(vectors: &FileVersion, side: &FileVersion) -> Result<(), Error> {
    let _lock = lock(&vectors.path);
    let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    // A side file that another program has written since is the later word.
    let is_due = modified(&staged(side)).is_some_and(|time| Some(time) >= modified(&side.path));
    if is_due && !staged(vectors).exists() {
        return put_in_place(side);
    }
    for version in [side, vectors] {
        match fs::remove_file(staged(version)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(version.error(error))?,
            _ => {}
        }
    }
    Ok(())
}
