//! From a policy to the mounts, links and addresses that enforce it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use pinproof_io::paths::{Resolved, resolve};
use serde::{Deserialize, Serialize};

use crate::runtime::Runtime;
use crate::{Host, Policy, hosts, protected};

/// The program's `TMPDIR`. It is not `/tmp`, which may have a granted folder beneath it.
pub(crate) const TEMPORARY: &str = "/sandbox/tmp";
pub(crate) const CACHE: &str = "/sandbox/cache";
const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];
/// They would send a program to something that the sandbox does not have.
const DROPPED_VARIABLES: [&str; 4] = ["NO_PROXY", "no_proxy", "ALL_PROXY", "all_proxy"];

/// A policy, worked out against this machine's files.
pub struct Plan {
    pub(crate) setup: Setup,
    pub(crate) command: Vec<OsString>,
    pub(crate) environment: BTreeMap<OsString, OsString>,
    pub(crate) hosts: Vec<Host>,
    /// The files that would have been frozen, had they existed.
    absent: Vec<PathBuf>,
}

/// What the helper builds. Each map is in order of path, so a folder comes before what is in it.
#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Setup {
    pub mounts: BTreeMap<PathBuf, Mount>,
    /// Empty folders, such as a working folder that is not granted.
    pub folders: Vec<PathBuf>,
    pub links: BTreeMap<PathBuf, PathBuf>,
    pub guards: BTreeMap<PathBuf, Guard>,
    /// Files that nothing honest makes. One that appears is deleted.
    pub forbidden: Vec<PathBuf>,
    pub working_folder: PathBuf,
    pub addresses: Vec<(String, Ipv4Addr)>,
    pub proxy_port: u16,
    pub direct_ports: BTreeSet<u16>,
}

#[derive(Clone, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum Mount {
    ReadOnly,
    Writable,
    /// Another folder of the machine, writable.
    Moved(PathBuf),
    /// A writable folder in memory.
    Scratch,
    /// A folder in memory that holds only the way to other mounts, so that a write to it fails.
    Frame,
}

/// A mount within a granted folder. Whatever is a mount cannot be renamed or removed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub(crate) enum Guard {
    /// It stays as it is. Renaming it would make room for a forgery of a file within it.
    Anchored,
    Frozen,
    Hidden,
}

impl Plan {
    /// Fails if the program, or a path that is granted, does not exist.
    pub fn new(policy: &Policy) -> Result<Self> {
        let folder = std::env::current_dir().context("cannot find the working folder")?;
        let home = policy
            .environment
            .get(OsStr::new("HOME"))
            .map(PathBuf::from)
            .filter(|home| home.is_absolute());
        let mut setup = Setup { working_folder: folder.clone(), ..Setup::default() };
        let writable =
            Vec::from_iter(policy.writable.iter().map(|path| setup.resolve(path).real_path));
        let runtime =
            Runtime { policy, folder: &folder, home: home.as_deref(), writable: &writable };
        if let Some(program) =
            policy.command.first().filter(|program| runtime.find(program).is_none())
        {
            bail!("cannot start {}: there is no such program", program.display());
        }

        let own = Vec::from_iter(policy.hidden.iter().map(|path| setup.resolve(path).real_path));
        // Those that are reached through no link of the program's.
        let is_direct = |found: &Resolved| !is_redirected(found, &writable, &[]);
        let direct = policy.writable.iter().map(|path| setup.resolve(path)).filter(is_direct);
        let (direct, mut named) = (Vec::from_iter(direct.map(|found| found.real_path)), Vec::new());
        for (paths, mount) in
            [(&policy.writable, Mount::Writable), (&policy.readable, Mount::ReadOnly)]
        {
            for path in paths {
                let found = setup.resolve(path);
                check_named(&found, &own, &writable, &direct)
                    .with_context(|| format!("cannot allow {}", path.display()))?;
                named.push(found.real_path.clone());
                setup.grant(found, &mount);
            }
        }
        for path in runtime.paths() {
            let found = setup.resolve(&path);
            let is_own = own.iter().any(|hidden| found.real_path.starts_with(hidden));
            if found.real_path.exists()
                && found.real_path.parent().is_some()
                && !is_own
                && !is_redirected(&found, &writable, &direct)
            {
                setup.grant(found, &Mount::ReadOnly);
            }
        }
        setup.drop_nested_mounts();

        policy.hidden.iter().for_each(|path| setup.guard(path, Guard::Hidden));
        policy.frozen.iter().for_each(|path| setup.guard(path, Guard::Frozen));
        protected::credentials(home.as_deref())
            .iter()
            .for_each(|path| setup.guard_unless_named(path, Guard::Hidden, &named));
        for path in writable.iter().chain(&home).flat_map(|folder| protected::startup_files(folder))
        {
            setup.guard_unless_named(&path, Guard::Frozen, &writable);
        }
        for folder in writable.iter().flat_map(|root| protected::nearby_folders(root)) {
            protected::git_settings(&folder)
                .iter()
                .for_each(|path| setup.guard_unless_named(path, Guard::Frozen, &writable));
            // With it, Git would take its settings from any folder. No mount can hold the place of a missing file.
            let redirection = folder.join(".git/commondir");
            setup.forbidden.extend(
                (folder.join(".git").is_dir() && !redirection.exists()).then_some(redirection),
            );
            if protected::is_home_of_a_gate(&folder) {
                setup.guard(&folder, Guard::Hidden);
            }
        }
        let absent =
            setup.guards.iter().filter(|(path, guard)| **guard == Guard::Frozen && !path.exists());
        let absent = absent.map(|(path, _)| path.clone()).collect();
        setup.add_private_folders(home.as_deref(), policy.cache.as_deref());
        setup.add_network(&policy.hosts)?;
        Ok(Self {
            environment: environment(policy, setup.proxy_port),
            command: policy.command.clone(),
            hosts: policy.hosts.clone(),
            absent,
            setup,
        })
    }

    /// Whether the program can read `path`, if that exists.
    pub fn can_read(&self, path: &Path) -> bool {
        let path = self.setup.resolve(path).real_path;
        self.setup.mount_of(&path).is_some() && self.setup.guard_of(&path) < Some(Guard::Hidden)
    }

    /// Whether it can change `path`.
    pub fn can_write(&self, path: &Path) -> bool {
        let path = self.setup.resolve(path).real_path;
        self.setup.mount_of(&path).is_some_and(|(_, mount)| *mount == Mount::Writable)
            && self.setup.guard_of(&path) < Some(Guard::Frozen)
    }

    /// Whether it can connect to `host`, on some port if that has none.
    pub fn can_reach(&self, host: &Host) -> bool {
        self.hosts.iter().any(|rule| rule.allows(host) || host.allows(rule))
    }

    /// The files that a shell, Git or a client obeys, and that somebody has made since the plan was.
    pub fn new_startup_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.absent.iter().filter(|path| path.exists())
    }

    /// The files and folders that it can read and not change, because it needs them or was granted them.
    pub fn readable(&self) -> impl Iterator<Item = &Path> {
        self.setup
            .mounts
            .iter()
            .filter(|(_, mount)| **mount == Mount::ReadOnly)
            .map(|(path, _)| &**path)
    }
}

fn check_named(
    found: &Resolved,
    own: &[PathBuf],
    writable: &[PathBuf],
    direct: &[PathBuf],
) -> Result<()> {
    let path = &found.real_path;
    path.metadata()?;
    ensure!(
        path.parent().is_some() && !path.starts_with("/proc"),
        "that would leave nothing to confine"
    );
    ensure!(!own.iter().any(|hidden| path.starts_with(hidden)), "it is the gate's own");
    ensure!(
        !is_redirected(found, writable, direct),
        "it leads through a link that the server can change; name the link's target"
    );
    Ok(())
}

/// Whether a link that the program could have made in an earlier run leads anywhere but into `harmless`.
fn is_redirected(found: &Resolved, writable: &[PathBuf], harmless: &[PathBuf]) -> bool {
    let is_in = |roots: &[PathBuf], path: &Path| roots.iter().any(|root| path.starts_with(root));
    found.links.iter().any(|(link, _)| is_in(writable, link)) && !is_in(harmless, &found.real_path)
}

impl Setup {
    fn resolve(&self, path: &Path) -> Resolved {
        resolve(&self.working_folder, path)
    }

    /// The first grant of a path stands.
    fn grant(&mut self, found: Resolved, mount: &Mount) {
        self.add_links(&found);
        self.mounts.entry(found.real_path).or_insert_with(|| mount.clone());
    }

    fn add_links(&mut self, found: &Resolved) {
        self.links.extend(
            found.links.iter().filter_map(|(link, _)| Some((link.clone(), link.read_link().ok()?))),
        );
    }

    /// A file cannot be renamed from one mount to another, so there are as few as can be.
    fn drop_nested_mounts(&mut self) {
        for (path, mount) in std::mem::take(&mut self.mounts) {
            let outer = self.mount_of(&path).map(|(_, outer)| outer);
            if outer.is_none_or(|outer| *outer == Mount::ReadOnly && mount == Mount::Writable) {
                self.mounts.insert(path, mount);
            }
        }
    }

    /// The innermost part of the machine's file system that holds `path`.
    fn mount_of<'a>(&self, path: &'a Path) -> Option<(&'a Path, &Mount)> {
        let mut mounts =
            path.ancestors().filter_map(|folder| Some((folder, self.mounts.get(folder)?)));
        mounts.find(|(_, mount)| matches!(mount, Mount::ReadOnly | Mount::Writable))
    }

    fn guard_of(&self, path: &Path) -> Option<Guard> {
        path.ancestors().filter_map(|folder| self.guards.get(folder).copied()).max()
    }

    /// Guards a path and the way to it. It need not exist yet.
    fn guard(&mut self, path: &Path, guard: Guard) {
        let Resolved { real_path, links, .. } = self.resolve(path);
        let links = links.into_iter().map(|(link, _)| (link, Guard::Frozen));
        for (path, guard) in links.chain([(real_path, guard)]) {
            let Some((root, mount)) = self.mount_of(&path) else { continue };
            let is_writable = *mount == Mount::Writable;
            let way = path
                .ancestors()
                .skip(1)
                .take_while(|folder| folder.starts_with(root) && *folder != root);
            let way = way
                .filter(|_| is_writable && path.symlink_metadata().is_ok())
                .map(|folder| (folder, Guard::Anchored));
            let itself = (is_writable || guard == Guard::Hidden).then_some((&*path, guard));
            for (path, guard) in way.chain(itself) {
                let strongest = self.guards.entry(path.into()).or_insert(guard);
                *strongest = guard.max(*strongest);
            }
        }
    }

    fn guard_unless_named(&mut self, path: &Path, guard: Guard, named: &[PathBuf]) {
        let real_path = self.resolve(path).real_path;
        if !named.iter().any(|named| named.starts_with(&real_path)) {
            self.guard(path, guard);
        } else if !named.contains(&real_path) {
            for entry in real_path.read_dir().into_iter().flatten().flatten() {
                match entry.path() {
                    // It could lead back up.
                    link if link.is_symlink() => {}
                    inner => self.guard_unless_named(&inner, guard, named),
                }
            }
        }
    }

    fn add_private_folders(&mut self, home: Option<&Path>, cache: Option<&Path>) {
        self.folders.push(self.working_folder.clone());
        if let Some(home) = home.map(|home| self.resolve(home)) {
            self.add_links(&home);
            self.folders.push(home.real_path);
        }
        for scratch in ["/tmp", "/dev/shm", TEMPORARY].map(Path::new) {
            if self.mount_of(scratch).is_some() {
                continue;
            }
            let placed =
                self.mounts.keys().chain(self.links.keys()).filter_map(|path| path.parent());
            let below = placed.chain(self.folders.iter().map(|folder| &**folder));
            let frames = Vec::from_iter(below.filter_map(|path| {
                Some(scratch.join(path.strip_prefix(scratch).ok()?.iter().next()?))
            }));
            for frame in frames {
                self.mounts.entry(frame).or_insert(Mount::Frame);
            }
            self.mounts.insert(scratch.into(), Mount::Scratch);
        }
        self.mounts
            .insert(CACHE.into(), cache.map_or(Mount::Scratch, |cache| Mount::Moved(cache.into())));
    }

    fn add_network(&mut self, hosts: &[Host]) -> Result<()> {
        self.addresses = hosts::inner_addresses(hosts)?;
        self.direct_ports = hosts.iter().flat_map(Host::direct_ports).collect();
        self.proxy_port =
            (3128..).find(|port| !self.direct_ports.contains(port)).unwrap_or_default();
        Ok(())
    }
}

fn environment(policy: &Policy, proxy_port: u16) -> BTreeMap<OsString, OsString> {
    let mut all = policy.environment.clone();
    all.retain(|name, _| !DROPPED_VARIABLES.iter().any(|dropped| name == dropped));
    all.extend(
        PROXY_VARIABLES.map(|name| (name.into(), format!("http://127.0.0.1:{proxy_port}").into())),
    );
    all.insert("TMPDIR".into(), TEMPORARY.into());
    for (name, folder) in [
        ("XDG_CACHE_HOME", "xdg"),
        ("npm_config_cache", "npm"),
        ("UV_CACHE_DIR", "uv"),
        ("UV_TOOL_DIR", "uv-tools"),
    ] {
        all.retain(|given, _| !given.eq_ignore_ascii_case(name));
        all.insert(name.into(), format!("{CACHE}/{folder}").into());
    }
    all
}
