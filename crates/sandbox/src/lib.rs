//! Runs a program that is not trusted, with the kernel enforcing what it may read, write and reach.
//! It is not a public API. `docs/confinement.md` describes what a user sees.
//!
//! There are three walls, and each has a job that the others cannot do:
//!
//! - Namespaces give the program a file system that holds only what it was granted, a network with no
//!   way out, and a list of processes with nobody else in it.
//! - Landlock repeats the grants, so that a mistake in a mount opens nothing. It also keeps the program
//!   from changing the mounts, and from the Unix sockets that lie in a granted folder.
//! - Seccomp refuses the system calls that no namespace separates.
//!
//! The only way out is a proxy in the caller's process, which listens inside the program's network.

mod hosts;
#[cfg(target_os = "linux")]
mod linux;
mod packages;
mod plan;
mod protected;
mod proxy;
mod runtime;
#[cfg(not(target_os = "linux"))]
mod unsupported;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

pub use crate::hosts::Host;
#[cfg(target_os = "linux")]
use crate::linux as system;
pub use crate::packages::{Download, Packages};
pub use crate::plan::Plan;
pub use crate::proxy::{Connection, Denial};
pub use crate::system::{Sandbox, abilities, run_helper_if_asked};
#[cfg(not(target_os = "linux"))]
use crate::unsupported as system;

/// A program, and all that it is granted beyond what it needs to run.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// Its environment.
    pub environment: BTreeMap<OsString, OsString>,
    /// What it may read and change.
    pub writable: Vec<PathBuf>,
    /// What it may read.
    pub readable: Vec<PathBuf>,
    /// What it may not read or change, even within those.
    pub hidden: Vec<PathBuf>,
    /// What it may not change, even within those.
    pub frozen: Vec<PathBuf>,
    /// What it may connect to.
    pub hosts: Vec<Host>,
    /// Whether the scripts that its arguments name are kept from it, like any other file.
    pub hides_scripts: bool,
    /// A folder that it alone uses, for what it keeps from one run to the next.
    pub cache: Option<PathBuf>,
}

/// Is told of each connection before it is made. If it gives `false`, the connection is refused.
pub type Observer = Arc<dyn Fn(&Connection) -> bool + Send + Sync>;

/// One thing that confinement needs of the system.
#[derive(Clone, Debug)]
pub struct Ability {
    /// Its name.
    pub name: &'static str,
    /// What it enforces, or else why it is missing.
    pub status: Result<String, String>,
}
