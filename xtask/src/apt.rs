//! The one place that changes the system: Debian packages, for tools that have no other source.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, ensure};

use crate::workspace::{Workspace, on_path, run};

/// Installs `packages` with `apt-get`, after it has said which. At a terminal, it asks first.
pub fn install(workspace: &Workspace, packages: &[&str]) -> Result<()> {
    if packages.is_empty() {
        return Ok(());
    }
    let names = packages.join(" ");
    let by_hand =
        format!("install these, then try again (on Debian: sudo apt-get install {names})");
    ensure!(on_path("apt-get").is_some(), by_hand);
    eprintln!("This task needs system packages, and would run: apt-get install {names}");
    if io::stdin().is_terminal() {
        eprint!("Go on? [y/N] ");
        let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
        ensure!(answer.trim().to_lowercase().starts_with('y'), by_hand);
    }
    // This works for root, as in a fresh container. Nobody else is asked for a password.
    let apt_get = |args: &[&str]| {
        let mut command = workspace.command("apt-get");
        run(command.env("DEBIAN_FRONTEND", "noninteractive").arg("-qq").args(args))
    };
    let install = [&["install", "--no-install-recommends"], packages].concat();
    apt_get(&["update"]).and_then(|()| apt_get(&install)).context(by_hand)
}
