//! The user's state folder, which holds what is remembered from one run to the next.

use std::io;
use std::path::{Component, Path, PathBuf};

use etcetera::BaseStrategy;
use pinproof_core::encoding::Digest;

/// A file in `$XDG_STATE_HOME/pinproof/KIND`, whose name depends only on `identity`. Nothing is created.
pub fn file(kind: &str, identity: &[String]) -> io::Result<PathBuf> {
    let folders = etcetera::choose_base_strategy().map_err(io::Error::other)?;
    let state = folders.state_dir().unwrap_or_else(|| folders.data_dir());
    let name = Digest::of(identity.join("\0").as_bytes()).to_string().replace(':', "-");
    Ok(state.join("pinproof").join(kind).join(name))
}

/// As [`file()`], and its folder is made if need be.
pub fn writable_file(kind: &str, identity: &[String]) -> io::Result<PathBuf> {
    let path = file(kind, identity)?;
    let folder = path.with_file_name("");
    crate::fs::create_private_folder(&folder).map_err(|error| {
        io::Error::new(error.kind(), format!("cannot make {}: {error}", folder.display()))
    })?;
    Ok(path)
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
