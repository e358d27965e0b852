//! The grants once more, as Landlock rules.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
    path_beneath_rules,
};

use super::calls;
use super::mounts::DEVICES;
use crate::plan::{Mount, Setup, TEMPORARY};

/// The first that can refuse a connection to a Unix socket by its file. An older kernel enforces what it knows.
const WANTED: ABI = ABI::V9;

pub fn version() -> Result<i64> {
    calls::landlock_version().context(
        "this kernel has no Landlock, which needs Linux 5.13 and landlock in its lsm= list",
    )
}

pub fn guards_unix_sockets() -> bool {
    version().is_ok_and(|version| version >= WANTED as i64)
}

pub fn restrict(setup: &Setup) -> Result<()> {
    let (all, read) =
        (AccessFs::from_all(WANTED), AccessFs::Execute | AccessFs::ReadFile | AccessFs::ReadDir);
    // A socket in a granted folder, such as an editor's or Docker's, leads to a process outside.
    let write = all & !AccessFs::ResolveUnix;
    let granted = setup.mounts.iter().filter_map(|(path, mount)| match mount {
        Mount::Frame => None,
        Mount::ReadOnly => Some((&**path, read)),
        _ => Some((&**path, if path == TEMPORARY { all } else { write })),
    });
    let fixed = [("/", AccessFs::ReadDir.into()), ("/proc", read), ("/etc", read)]
        .into_iter()
        .chain(DEVICES.map(|path| (path, write)));
    let mut rules =
        Ruleset::default().handle_access(all)?.scope(Scope::from_all(WANTED))?.create()?;
    for (path, access) in granted.chain(fixed.map(|(path, access)| (Path::new(path), access))) {
        rules = rules.add_rules(path_beneath_rules([path], access))?;
    }
    ensure!(
        rules.restrict_self()?.ruleset != RulesetStatus::NotEnforced,
        "the kernel enforces none of it"
    );
    Ok(())
}
