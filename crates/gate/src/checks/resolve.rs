//! Where a path leads on this machine, whether or not it exists.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

/// As on Linux. The system refuses a path with more.
const MAX_LINKS: usize = 40;

#[derive(Default)]
pub(super) struct Resolved {
    pub real_path: PathBuf,
    /// Each link that was followed, and whether the path ended at it.
    pub links: Vec<(PathBuf, bool)>,
    /// Whether it went through a process's folder, whose links mean something else to each reader.
    pub enters_process: bool,
}

/// `base` holds no link. A link to nothing is followed too, since writing to it makes its target.
pub(super) fn resolve(base: &Path, path: &Path) -> Resolved {
    let steps = |path: &Path| Vec::from_iter(path.iter().rev().map(OsString::from));
    let (mut found, mut pending) =
        (Resolved { real_path: base.into(), ..Resolved::default() }, steps(path));
    // How many of the last names do not exist. Nothing below them needs a look.
    let mut missing = 0_usize;
    while let Some(step) = pending.pop() {
        match Path::new(&step).components().next() {
            None | Some(Component::CurDir) => {}
            Some(Component::ParentDir) => {
                found.real_path.pop();
                missing = missing.saturating_sub(1);
            }
            Some(Component::RootDir | Component::Prefix(_)) => found.real_path.push(step),
            Some(Component::Normal(name)) => {
                let is_process = |name: &str| name.ends_with("self") || name.parse::<u32>().is_ok();
                found.enters_process |=
                    found.real_path == Path::new("/proc") && name.to_str().is_some_and(is_process);
                found.real_path.push(name);
                match (missing == 0).then(|| found.real_path.symlink_metadata().ok()).flatten() {
                    None => missing += 1,
                    Some(entry) if entry.is_symlink() && found.links.len() < MAX_LINKS => {
                        let Ok(target) = found.real_path.read_link() else { continue };
                        found.links.push((found.real_path.clone(), pending.is_empty()));
                        found.real_path.pop();
                        pending.extend(steps(&target));
                    }
                    Some(_) => {}
                }
            }
        }
    }
    found
}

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
