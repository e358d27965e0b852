//! Child processes, which get a clean environment and a process group of their own.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use tokio::process::{Child, Command};

use crate::{Error, files};

/// What programs need in order to start, on Unix and on Windows.
const HARMLESS: &str = "PATH HOME USER LOGNAME LANG LC_ALL LC_CTYPE TZ TMPDIR \
    APPDATA LOCALAPPDATA PATHEXT SYSTEMDRIVE SYSTEMROOT TEMP USERPROFILE";
const SCRIPTS: [&str; 10] = ["py", "js", "mjs", "cjs", "ts", "sh", "rb", "php", "pl", "jar"];
/// Where a word may part into paths: as an option's values, at a shell's quotes, and at all of a shell's signs.
const PARTINGS: [&str; 3] = ["=,", "'\"", "=,'\" \t\n;&|<>()"];

/// What a command's arguments could name, also as in `--root=a,b` or `sh -c "serve a"`. No shell has seen them,
/// but a program may expand `~` itself.
pub(crate) fn named_paths(command: &[impl AsRef<OsStr>]) -> impl Iterator<Item = PathBuf> {
    command.iter().skip(1).map(AsRef::as_ref).flat_map(|word| {
        let text = word.to_str().unwrap_or_default();
        let parts = PARTINGS.iter().flat_map(|signs| text.split(|c| signs.contains(c)));
        parts.map(Path::new).chain([Path::new(word)]).map(files::expand)
    })
}

/// A command's program and scripts. Whoever could change them could run anything at its next start.
pub(crate) fn own_code(command: &[impl AsRef<OsStr>]) -> impl Iterator<Item = PathBuf> {
    // Scripts name these in their first line. Whoever can write there can change a library as well.
    let is_systems = |path: &Path| ["/bin", "/usr/bin"].iter().any(|it| path.starts_with(it));
    let program = command.first().map(Path::new);
    let program = program.filter(|it| it.components().count() > 1 && !is_systems(it));
    let is_script = |path: &PathBuf| {
        let ending = path.extension().unwrap_or_default();
        SCRIPTS.iter().any(|it| ending.eq_ignore_ascii_case(it)) && path.is_file()
    };
    let mut code = BTreeSet::from_iter(program.map(PathBuf::from));
    // A folder that comes before a script may be where it is, as in `uv --directory a run b.py`.
    let mut folders = BTreeSet::from([PathBuf::new()]);
    for path in named_paths(command) {
        code.extend(folders.iter().map(|it| it.join(&path)).filter(is_script));
        folders.extend(path.is_dir().then_some(path));
    }
    code.into_iter()
}

/// Refuses to pass on a variable that holds a secret of the gate's.
pub fn check_variables(passed: &[String]) -> Result<(), Error> {
    let is_ours = |name: &&String| {
        ["AGENTGATE_", "PINPROOF_"].iter().any(|it| name.to_ascii_uppercase().starts_with(it))
    };
    if passed.iter().any(|name| name.is_empty() || name.contains(['=', '\0'])) {
        return Err(Error::new("a variable for a child is given by its name alone, with no ="));
    }
    passed.iter().find(is_ours).map_or(Ok(()), |name| {
        Err(Error::new(format_args!("{name} is the gate's own, and no child gets it")))
    })
}

/// A command that inherits only the harmless variables, and those in `passed`.
pub fn command(program: impl AsRef<OsStr>, passed: &[String]) -> Result<Command, Error> {
    check_variables(passed)?;
    let names = HARMLESS.split(' ').chain(passed.iter().map(String::as_str));
    let mut command = Command::new(program);
    command.env_clear().envs(names.filter_map(|name| Some((name, std::env::var_os(name)?))));
    #[cfg(unix)]
    command.process_group(0);
    command.kill_on_drop(true);
    Ok(command)
}

/// Kills a child's whole process group when it is dropped.
pub struct Group(Option<u32>);

/// Starts a [`command`].
pub fn spawn(command: &mut Command) -> io::Result<(Child, Group)> {
    let child = command.spawn()?;
    let group = Group(child.id());
    Ok((child, group))
}

impl Drop for Group {
    fn drop(&mut self) {
        #[cfg(unix)]
        if let Some(id) = self.0.and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?))
        {
            let _ = rustix::process::kill_process_group(id, rustix::process::Signal::KILL);
        }
    }
}

/// Keeps other processes of the same user from reading this one's memory and environment, on Linux.
pub fn shield_process() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    Ok(())
}
