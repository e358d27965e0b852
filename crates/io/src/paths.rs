//! Where a path leads on this machine, whether or not it exists, and which paths a command line names.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};

const SCRIPT_EXTENSIONS: [&str; 10] =
    ["py", "js", "mjs", "cjs", "ts", "sh", "rb", "php", "pl", "jar"];
/// The ways to split a word into paths: at option separators, at shell quotes, and at all shell operators.
const SEPARATOR_SETS: [&str; 3] = ["=,", "'\"", "=,'\" \t\n;&|<>()"];
/// As on Linux. The system refuses a path with more.
const MAX_LINKS: usize = 40;

/// Where a path leads.
#[derive(Default)]
pub struct Resolved {
    /// It holds no link.
    pub real_path: PathBuf,
    /// Each link that was followed, and whether the path ended at it.
    pub links: Vec<(PathBuf, bool)>,
    /// Whether it went through a process's folder, whose links mean something else to each reader.
    pub enters_process: bool,
}

/// `base` holds no link. A link to nothing is followed too, since writing to it makes its target.
pub fn resolve(base: &Path, path: &Path) -> Resolved {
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

/// `path` with the user's home folder in place of a leading `~`.
pub fn expand(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

/// What a command's arguments could name, also as in `--root=a,b` or `sh -c "serve a"`. No shell has seen them,
/// but a program may expand `~` itself.
pub fn named_paths(command: &[impl AsRef<OsStr>]) -> impl Iterator<Item = PathBuf> {
    command.iter().skip(1).map(AsRef::as_ref).flat_map(|word| {
        let text = word.to_str().unwrap_or_default();
        let parts =
            SEPARATOR_SETS.iter().flat_map(|separators| text.split(|c| separators.contains(c)));
        parts.map(Path::new).chain([Path::new(word)]).map(expand)
    })
}

/// The scripts among a command's arguments, known by their endings.
pub fn scripts(command: &[impl AsRef<OsStr>]) -> impl Iterator<Item = PathBuf> {
    let is_script = |path: &PathBuf| {
        let extension = path.extension().unwrap_or_default();
        SCRIPT_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
            && path.is_file()
    };
    let mut code = BTreeSet::new();
    // A folder that comes before a script may be where it is, as in `uv --directory a run b.py`.
    let mut folders = BTreeSet::from([PathBuf::new()]);
    for path in named_paths(command) {
        code.extend(folders.iter().map(|folder| folder.join(&path)).filter(is_script));
        folders.extend(path.is_dir().then_some(path));
    }
    code.into_iter()
}
