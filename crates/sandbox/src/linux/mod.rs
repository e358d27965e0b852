//! Starts a sandbox, by running the caller's own program again as a helper.
//!
//! Namespaces can only be entered by a process with one thread. The caller and the helper share a socket:
//! the setup goes one way, and the listeners of the sandbox's network come back.

mod calls;
mod helper;
mod landlock;
mod mounts;
mod seccomp;

use std::io::{IoSliceMut, Write};
use std::net::TcpListener;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};
use tokio::process::{Child, Command};
use tokio::task::JoinSet;

pub use self::helper::run_helper_if_asked;
use crate::proxy::Proxy;
use crate::{Ability, Observer, Plan, Policy};

/// The helper's first argument.
const HELPER: &str = "__sandbox";
/// The most that one message can carry.
const MAX_LISTENERS: usize = 253;

/// A running sandbox. Dropping it kills every process within.
pub struct Sandbox {
    control: UnixStream,
    _proxy: JoinSet<()>,
}

impl Sandbox {
    /// Starts the program, with pipes for its three streams. The caller's `main` must begin with
    /// [`run_helper_if_asked`].
    pub async fn start(plan: &Plan, observer: Observer) -> Result<(Self, Child)> {
        ensure!(plan.setup.direct_ports.len() < MAX_LISTENERS, "too many ports are allowed");
        let (mut control, theirs) = UnixStream::pair()?;
        fcntl(&theirs, FcntlArg::F_SETFD(FdFlag::empty()))?;
        let mut helper = Command::new("/proc/self/exe");
        helper
            .arg0("agentgate")
            .args([HELPER, &theirs.as_raw_fd().to_string()])
            .args(&plan.command);
        helper.env_clear().envs(&plan.environment).process_group(0);
        helper.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = helper.spawn().context("cannot start the sandbox's helper")?;
        drop(theirs);
        let setup = serde_json::to_string(&plan.setup).context("a path is not UTF-8")?;
        control.write_all(format!("{setup}\n").as_bytes())?;

        let (proxy, mut tasks) = (Proxy::new(plan, observer), JoinSet::new());
        for listener in receive_listeners(&control)? {
            listener.set_nonblocking(true)?;
            tasks.spawn(proxy.clone().serve(listener.try_into()?));
        }
        Ok((Self { control, _proxy: tasks }, child))
    }

    /// Sends SIGTERM to every process within.
    pub fn terminate(&self) {
        let _ = (&self.control).write_all(b"\n");
    }
}

/// The helper answers with its listeners once the program runs, or else with the reason why it does not.
fn receive_listeners(control: &UnixStream) -> Result<Vec<TcpListener>> {
    let (mut text, mut space) = ([0; 4096], nix::cmsg_space!([RawFd; MAX_LISTENERS]));
    let mut buffers = [IoSliceMut::new(&mut text)];
    let message = loop {
        match recvmsg::<()>(
            control.as_raw_fd(),
            &mut buffers,
            Some(&mut space),
            MsgFlags::MSG_CMSG_CLOEXEC,
        ) {
            Err(nix::Error::EINTR) => {}
            other => break other?,
        }
    };
    let length = message.bytes;
    match message.cmsgs()?.next() {
        Some(ControlMessageOwned::ScmRights(all)) => {
            Ok(all.into_iter().map(|fd| calls::adopt(fd).into()).collect())
        }
        _ if length == 0 => Err(anyhow!("the sandbox's helper has died")),
        _ => Err(anyhow!("{}", String::from_utf8_lossy(&text[..length]))),
    }
}

/// What this system can enforce, found by trying it.
pub async fn abilities() -> Vec<Ability> {
    let trial = async {
        let (_sandbox, mut child) =
            Sandbox::start(&Plan::new(&Policy::default())?, Arc::new(|_| false)).await?;
        ensure!(child.wait().await?.success(), "the sandbox's helper failed");
        Ok("its own files, processes and network, and a filter on system calls".to_owned())
    };
    let sandbox = trial.await.map_err(|why: anyhow::Error| format!("{why:#}"));
    let landlock = landlock::version().map_err(|why| why.to_string());
    let sockets = match landlock::guards_unix_sockets() {
        true => "only those that the server makes in its own temporary folder",
        false => {
            "none but socketpair, since this Landlock cannot tell one socket's file from another"
        }
    };
    vec![
        Ability { name: "Landlock", status: landlock.map(|version| format!("version {version}")) },
        Ability {
            name: "Unix sockets",
            status: sandbox
                .clone()
                .map(|_| sockets.into())
                .map_err(|_| "it needs the namespaces".into()),
        },
        Ability { name: "Namespaces and seccomp", status: sandbox },
    ]
}
