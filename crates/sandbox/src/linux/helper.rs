//! The two processes that stand between the caller and the program.
//!
//! The **keeper** makes the namespaces, and stays outside the new list of processes, where the program
//! cannot see it. It keeps the right to mount. Its child is **init**, the first process inside. Init builds the
//! file system, gives up every right, and starts the program. When init exits, the kernel kills all that is left.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, IoSlice, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, exit};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result};
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{
    ForkResult, Pid, dup2_stderr, dup2_stdin, dup2_stdout, getegid, geteuid, setsid,
};

use super::{HELPER, calls, landlock, mounts, seccomp};
use crate::plan::Setup;

/// How long a guarded file that is made or replaced outside can lie bare.
const GUARD_INTERVAL: Duration = Duration::from_millis(100);
const NO_NAMESPACES: &str = "this system lets no ordinary user make namespaces. Look at the sysctls \
    user.max_user_namespaces and kernel.apparmor_restrict_unprivileged_userns, or at a container's seccomp profile";

/// Becomes the helper and never returns, if [`Sandbox::start`](super::Sandbox::start) started this process.
pub fn run_helper_if_asked() {
    let mut args = env::args_os().skip(1);
    if args.next().is_none_or(|first| first != HELPER) {
        return;
    }
    let number =
        args.next().and_then(|number| number.to_str()?.parse().ok()).filter(|number| *number > 2);
    let Some(number) =
        number.filter(|number| fs::exists(format!("/proc/self/fd/{number}")).unwrap_or(false))
    else {
        exit(2)
    };
    let mut control = UnixStream::from(calls::adopt(number));
    exit(keep(&control, &Vec::from_iter(args)).unwrap_or_else(|why| {
        let _ = control.write_all(format!("{why:#}").as_bytes());
        1
    }))
}

fn keep(control: &UnixStream, command: &[OsString]) -> Result<i32> {
    let mut line = String::new();
    BufReader::new(control).read_line(&mut line)?;
    let setup: Setup = serde_json::from_str(&line)?;
    landlock::version()?;
    calls::close_all_on_exec().context("confinement needs Linux 5.13 or later")?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    enter_namespaces().context(NO_NAMESPACES)?;
    env::set_current_dir("/")?;

    let (mut life, theirs) = UnixStream::pair()?;
    let ForkResult::Parent { child } = calls::fork()? else {
        drop(life);
        return init(&setup, command, control, &theirs, &null);
    };
    drop(theirs);
    release_streams(&null)?;
    // Init sends one byte when the mounts stand, and its end of the socket closes when it exits.
    if life.read_exact(&mut [0]).is_ok() {
        life.set_read_timeout(Some(GUARD_INTERVAL))?;
        while life
            .read(&mut [0])
            .is_err_and(|why| matches!(why.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted))
        {
            // The kernel drops a mount when its file is replaced outside, as an editor does when it saves.
            // The program can take a file away before it is guarded, so a failure is only tried again.
            let _ = mounts::guard(&setup.guards);
            delete_forbidden(&setup);
        }
    }
    let code = wait_for(child);
    delete_forbidden(&setup);
    code
}

fn delete_forbidden(setup: &Setup) {
    setup.forbidden.iter().for_each(|path| _ = fs::remove_file(path));
}

fn enter_namespaces() -> Result<()> {
    let (user, group) = (geteuid(), getegid());
    unshare(
        CloneFlags::CLONE_NEWUSER
            | CloneFlags::CLONE_NEWNS
            | CloneFlags::CLONE_NEWNET
            | CloneFlags::CLONE_NEWPID
            | CloneFlags::CLONE_NEWIPC
            | CloneFlags::CLONE_NEWUTS,
    )?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    Ok(fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?)
}

fn init(
    setup: &Setup,
    command: &[OsString],
    control: &UnixStream,
    mut life: &UnixStream,
    null: &File,
) -> Result<i32> {
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    // With no terminal of its own, the program cannot type into the user's.
    setsid()?;
    mounts::build(setup).context("cannot build the server's file system")?;
    life.write_all(&[0])?;
    // A namespace of its own would give the program capabilities again.
    fs::write("/proc/sys/user/max_user_namespaces", "0")
        .context("cannot forbid further namespaces")?;
    let listeners = listen(setup).context("cannot build the server's network")?;

    calls::drop_capabilities().context("cannot drop capabilities")?;
    prctl::set_dumpable(false)?;
    landlock::restrict(setup).context("cannot apply Landlock")?;
    seccomp::restrict(landlock::guards_unix_sockets()).context("cannot apply seccomp")?;

    let start = |(program, arguments): (&OsString, _)| {
        let started = Command::new(program)
            .args::<&[OsString], _>(arguments)
            .current_dir(&setup.working_folder)
            .spawn();
        started.with_context(|| format!("cannot start {}", program.display()))
    };
    let program = command.split_first().map(start).transpose()?;
    release_streams(null)?;
    let numbers = Vec::from_iter(listeners.iter().map(AsRawFd::as_raw_fd));
    sendmsg::<()>(
        control.as_raw_fd(),
        &[IoSlice::new(b"\n")],
        &[ControlMessage::ScmRights(&numbers)],
        MsgFlags::empty(),
        None,
    )?;
    drop(listeners);

    let mut control = control.try_clone()?;
    thread::spawn(move || {
        while control.read_exact(&mut [0]).is_ok() {
            let _ = kill(Pid::from_raw(-1), Signal::SIGTERM);
        }
        exit(1)
    });
    program.map_or(Ok(0), |program| wait_for(Pid::from_raw(program.id().cast_signed())))
}

/// A socket belongs to the network that it was made in, whichever process then accepts on it.
fn listen(setup: &Setup) -> Result<Vec<TcpListener>> {
    calls::start_loopback(setup.addresses.iter().map(|(_, address)| *address))?;
    let direct =
        setup.direct_ports.iter().map(|&port| TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)));
    Ok(direct
        .chain([TcpListener::bind((Ipv4Addr::LOCALHOST, setup.proxy_port))])
        .collect::<Result<_, _>>()?)
}

/// So that the caller sees a pipe close when the program closes it.
fn release_streams(null: &File) -> nix::Result<()> {
    dup2_stdin(null).and(dup2_stdout(null)).and(dup2_stderr(null))
}

/// The exit code of `child`. Orphans are reaped on the way.
fn wait_for(child: Pid) -> Result<i32> {
    loop {
        match waitpid(None, None) {
            Ok(WaitStatus::Exited(pid, code)) if pid == child => return Ok(code),
            Ok(WaitStatus::Signaled(pid, signal, _)) if pid == child => {
                return Ok(128 + signal as i32);
            }
            Ok(_) | Err(nix::Error::EINTR) => {}
            Err(why) => return Err(why.into()),
        }
    }
}
