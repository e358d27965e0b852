//! Child processes that are not confined. Each has a process group of its own.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use pinproof_io::paths::scripts;
use tokio::process::{Child, Command};

use crate::Error;

/// What programs need in order to start, on Unix and on Windows.
const INHERITED_VARIABLES: &str = "PATH HOME USER LOGNAME LANG LC_ALL LC_CTYPE TZ TMPDIR \
    APPDATA LOCALAPPDATA PATHEXT SYSTEMDRIVE SYSTEMROOT TEMP USERPROFILE";

/// A command's program and scripts. Whoever could change them could run anything at its next start.
pub(crate) fn executable_files(command: &[impl AsRef<OsStr>]) -> impl Iterator<Item = PathBuf> {
    // Scripts name these in their first line. Whoever can write there can change a library as well.
    let is_system_path =
        |path: &Path| ["/bin", "/usr/bin"].iter().any(|folder| path.starts_with(folder));
    let program = command.first().map(Path::new);
    let program = program.filter(|path| path.components().count() > 1 && !is_system_path(path));
    program.map(PathBuf::from).into_iter().chain(scripts(command))
}

/// Whether a variable is for the gate alone, and no child gets it.
pub fn is_own_variable(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    ["AGENTGATE_", "PINPROOF_", "TOOLCLAD_SECRET_"].iter().any(|prefix| name.starts_with(prefix))
}

/// Refuses to pass on a variable that holds a secret of the gate's.
pub fn check_variables(passed: &[String]) -> Result<(), Error> {
    if passed.iter().any(|name| name.is_empty() || name.contains(['=', '\0'])) {
        return Err(Error::new("a variable for a child is given by its name alone, with no ="));
    }
    passed.iter().find(|name| is_own_variable(name)).map_or(Ok(()), |name| {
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

impl ProcessGroup {
    /// Asks every process in it to end.
    pub fn terminate(&self) {
        #[cfg(unix)]
        self.signal(rustix::process::Signal::TERM);
    }

    #[cfg(unix)]
    fn signal(&self, signal: rustix::process::Signal) {
        if let Some(id) = self.0.and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?))
        {
            let _ = rustix::process::kill_process_group(id, signal);
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        #[cfg(unix)]
        self.signal(rustix::process::Signal::KILL);
    }
}

/// Keeps other processes of the same user from reading this one's memory and environment, on Linux.
pub fn disable_process_dumps() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    Ok(())
}
