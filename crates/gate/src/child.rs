//! Child processes, which get a clean environment and a process group of their own.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use tokio::process::{Child, Command};

use crate::{Error, files};

/// What programs need in order to start, on Unix and on Windows.
const INHERITED_VARIABLES: &str = "PATH HOME USER LOGNAME LANG LC_ALL LC_CTYPE TZ TMPDIR \
    APPDATA LOCALAPPDATA PATHEXT SYSTEMDRIVE SYSTEMROOT TEMP USERPROFILE";
const SCRIPT_EXTENSIONS: [&str; 10] =
    ["py", "js", "mjs", "cjs", "ts", "sh", "rb", "php", "pl", "jar"];
/// The ways to split a word into paths: at option separators, at shell quotes, and at all shell operators.
const SEPARATOR_SETS: [&str; 3] = ["=,", "'\"", "=,'\" \t\n;&|<>()"];

/// What a command's arguments could name, also as in `--root=a,b` or `sh -c "serve a"`. No shell has seen them,
/// but a program may expand `~` itself.
pub(crate) fn named_paths(command: &[impl AsRef<OsStr>]) -> impl Iterator<Item = PathBuf> {
    command.iter().skip(1).map(AsRef::as_ref).flat_map(|word| {
        let text = word.to_str().unwrap_or_default();
        let parts =
            SEPARATOR_SETS.iter().flat_map(|separators| text.split(|c| separators.contains(c)));
        parts.map(Path::new).chain([Path::new(word)]).map(files::expand)
    })
}

/// A command's program and scripts. Whoever could change them could run anything at its next start.
pub(crate) fn executable_files(command: &[impl AsRef<OsStr>]) -> impl Iterator<Item = PathBuf> {
    // Scripts name these in their first line. Whoever can write there can change a library as well.
    let is_system_path =
        |path: &Path| ["/bin", "/usr/bin"].iter().any(|folder| path.starts_with(folder));
    let program = command.first().map(Path::new);
    let program = program.filter(|path| path.components().count() > 1 && !is_system_path(path));
    let is_script = |path: &PathBuf| {
        let extension = path.extension().unwrap_or_default();
        SCRIPT_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
            && path.is_file()
    };
    let mut code = BTreeSet::from_iter(program.map(PathBuf::from));
    // A folder that comes before a script may be where it is, as in `uv --directory a run b.py`.
    let mut folders = BTreeSet::from([PathBuf::new()]);
    for path in named_paths(command) {
        code.extend(folders.iter().map(|folder| folder.join(&path)).filter(is_script));
        folders.extend(path.is_dir().then_some(path));
    }
    code.into_iter()
}

/// Refuses to pass on a variable that holds a secret of the gate's.
pub fn check_variables(passed: &[String]) -> Result<(), Error> {
    let is_ours = |name: &&String| {
        ["AGENTGATE_", "PINPROOF_"]
            .iter()
            .any(|prefix| name.to_ascii_uppercase().starts_with(prefix))
    };
    if passed.iter().any(|name| name.is_empty() || name.contains(['=', '\0'])) {
        return Err(Error::new("a variable for a child is given by its name alone, with no ="));
    }
    passed.iter().find(is_ours).map_or(Ok(()), |name| {
        Err(Error::new(format_args!("{name} is the gate's own, and no child gets it")))
    })
}

/// A command that inherits only the variables that programs need to start, and those in `passed`.
pub fn command(program: impl AsRef<OsStr>, passed: &[String]) -> Result<Command, Error> {
    check_variables(passed)?;
    let names = INHERITED_VARIABLES.split(' ').chain(passed.iter().map(String::as_str));
    let mut command = Command::new(program);
    command.env_clear().envs(names.filter_map(|name| Some((name, std::env::var_os(name)?))));
    #[cfg(unix)]
    command.process_group(0);
    command.kill_on_drop(true);
    Ok(command)
}

/// Kills a child's whole process group when it is dropped.
pub struct ProcessGroup(Option<u32>);

/// Starts a [`command`].
pub fn spawn(command: &mut Command) -> io::Result<(Child, ProcessGroup)> {
    let child = command.spawn()?;
    let group = ProcessGroup(child.id());
    Ok((child, group))
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        #[cfg(unix)]
        if let Some(id) = self.0.and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?))
        {
            let _ = rustix::process::kill_process_group(id, rustix::process::Signal::KILL);
        }
    }
}

/// Keeps other processes of the same user from reading this one's memory and environment, on Linux.
pub fn disable_process_dumps() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    Ok(())
}
