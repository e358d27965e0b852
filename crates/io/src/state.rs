//! The user's state folder, which holds what is remembered from one run to the next.

use std::io;
use std::path::{Component, Path, PathBuf};

use etcetera::BaseStrategy;
use pinproof_core::encoding::Digest;

/// A file in `$XDG_STATE_HOME/pinproof/KIND`, whose name depends only on `identity`. Nothing is created.
pub fn file(kind: &str, identity: &[String]) -> io::Result<PathBuf> {
    let name = Digest::of(identity.join("\0").as_bytes()).to_string().replace(':', "-");
    Ok(folder(kind)?.join(name))
}

/// As [`file()`], and its folder is made if need be.
pub fn writable_file(kind: &str, identity: &[String]) -> io::Result<PathBuf> {
    writable_folder(kind)?;
    file(kind, identity)
}

/// The folder `$XDG_STATE_HOME/pinproof/KIND`, which is made if need be.
pub fn writable_folder(kind: &str) -> io::Result<PathBuf> {
    let folder = folder(kind)?;
    crate::fs::create_private_folder(&folder).map_err(|error| {
        io::Error::new(error.kind(), format!("cannot make {}: {error}", folder.display()))
    })?;
    Ok(folder)
}

fn folder(kind: &str) -> io::Result<PathBuf> {
    let folders = etcetera::choose_base_strategy().map_err(io::Error::other)?;
    let state = folders.state_dir().unwrap_or_else(|| folders.data_dir());
    Ok(state.join("pinproof").join(kind))
}

/// `path` as part of an identity. Links are not followed: whoever can write there could otherwise point
/// one elsewhere, and so have the place forgotten.
pub fn identity_of(path: &Path) -> String {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let mut plain = PathBuf::new();
    for part in absolute.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            other => plain.push(other),
        }
    }
    plain.to_string_lossy().into()
}
