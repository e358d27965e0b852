//! The ways in which servers and file systems read one path.

use std::path::{Component, Path, PathBuf};

use pinproof_io::paths::{Resolved, resolve};
use unicode_normalization::UnicodeNormalization;

/// Each place that a server could take `path` for. The system follows a link before the `..` after it, and
/// Node.js and Python's `normpath` cancel the two.
pub(super) fn interpretations(base: &Path, path: &Path) -> Vec<Resolved> {
    let mut all = vec![resolve(base, path)];
    if path.components().any(|step| step == Component::ParentDir) {
        let mut normalized = PathBuf::new();
        for step in base.join(path).components() {
            if step == Component::ParentDir {
                normalized.pop();
            } else {
                normalized.push(step);
            }
        }
        all.push(resolve(base, &normalized));
    }
    all
}

/// As a file system that ignores case and normal form would see it.
pub(super) fn case_fold(path: &Path) -> PathBuf {
    match path.to_string_lossy() {
        text if text.is_ascii() => text.to_ascii_lowercase().into(),
        text => text.nfkc().collect::<String>().to_lowercase().into(),
    }
}
