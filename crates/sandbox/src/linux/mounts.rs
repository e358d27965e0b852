//! A file system that holds only what was granted.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::unistd::{chdir, gethostname, pivot_root};

use super::calls::{attach, clone_tree, is_mount, make_read_only};
use crate::plan::{Guard, Mount, Setup};

pub const DEVICES: [&str; 5] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
const STREAM_LINKS: [(&str, &str); 4] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "fd/0"),
    ("/dev/stdout", "fd/1"),
    ("/dev/stderr", "fd/2"),
];

/// A part of the machine's file system, held by a descriptor until it has a place in the new one.
struct Tree {
    mounts: OwnedFd,
    is_folder: bool,
}

impl Tree {
    fn of(path: &Path, attributes: u64) -> Result<Self> {
        let is_folder = path.is_dir();
        // A device can be granted by its name, and not by its folder's.
        let attributes =
            attributes | MOUNT_ATTR_NOSUID | if is_folder { MOUNT_ATTR_NODEV } else { 0 };
        let mounts = clone_tree(path, attributes)
            .with_context(|| format!("cannot mount {}", path.display()))?;
        Ok(Self { mounts, is_folder })
    }

    fn attach(&self, target: &Path) -> Result<()> {
        fs::create_dir_all(if self.is_folder {
            target
        } else {
            target.parent().unwrap_or(target)
        })?;
        if !target.exists() {
            File::create(target)?;
        }
        attach(&self.mounts, target).with_context(|| format!("cannot mount {}", target.display()))
    }
}

pub fn build(setup: &Setup) -> Result<()> {
    mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>)?;
    let tree = |(path, mount): (&PathBuf, &Mount)| match mount {
        Mount::ReadOnly => Tree::of(path, MOUNT_ATTR_RDONLY).map(Some),
        Mount::Writable => Tree::of(path, 0).map(Some),
        Mount::Moved(source) => Tree::of(&source.canonicalize()?, 0).map(Some),
        Mount::Scratch | Mount::Frame => Ok(None),
    };
    let trees: Vec<_> = setup.mounts.iter().map(tree).collect::<Result<_>>()?;
    // A device on a read-only mount can still be written, and its mode cannot be changed.
    let devices = DEVICES.map(|path| Tree::of(Path::new(path), MOUNT_ATTR_RDONLY));

    // From here on no path leads to the machine's files, whatever links are on the way.
    enter_empty_root()?;
    write_network_files(setup)?;
    for ((path, _), tree) in setup.mounts.iter().zip(trees) {
        match tree {
            Some(tree) => tree.attach(path)?,
            None => fs::create_dir_all(path)
                .map_err(Into::into)
                .and_then(|()| mount_memory(path, MsFlags::empty()))?,
        }
    }
    DEVICES.iter().zip(devices).try_for_each(|(path, tree)| tree?.attach(Path::new(path)))?;
    setup.folders.iter().filter(|folder| !folder.exists()).try_for_each(fs::create_dir_all)?;
    let links = setup.links.iter().map(|(link, target)| (&**link, &**target));
    for (link, target) in
        links.chain(STREAM_LINKS.map(|(link, target)| (Path::new(link), Path::new(target))))
    {
        if link.symlink_metadata().is_err() {
            fs::create_dir_all(link.parent().unwrap_or(link))
                .and_then(|()| symlink(target, link))?;
        }
    }
    let frames =
        setup.mounts.iter().filter(|(_, mount)| **mount == Mount::Frame).map(|(path, _)| &**path);
    frames.chain([Path::new("/")]).try_for_each(make_read_only)?;
    guard(&setup.guards)
}

fn enter_empty_root() -> Result<()> {
    // Any folder that every system has would do.
    mount_memory(Path::new("/dev"), MsFlags::empty())?;
    chdir("/dev")?;
    fs::create_dir("proc")?;
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    mount(Some("proc"), "proc", Some("proc"), flags, None::<&str>)
        .context("cannot mount /proc, as in a container that hides parts of its own")?;
    pivot_root(".", ".")?;
    umount2(".", MntFlags::MNT_DETACH)?;
    Ok(chdir("/")?)
}

fn mount_memory(path: &Path, flags: MsFlags) -> Result<()> {
    let flags = flags | MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    let mounted = mount(Some("tmpfs"), path, Some("tmpfs"), flags, Some("mode=755"));
    mounted.with_context(|| {
        format!("cannot mount {}, as when AppArmor restricts user namespaces", path.display())
    })
}

/// There is no name server. The allowed names are all that resolve.
fn write_network_files(setup: &Setup) -> Result<()> {
    let named = setup
        .addresses
        .iter()
        .filter(|(name, address)| !address.is_loopback() && *name != address.to_string());
    let named = String::from_iter(named.map(|(name, address)| format!("{address} {name}\n")));
    fs::create_dir("/etc")?;
    fs::write("/etc/hosts", format!("{named}127.0.0.1 localhost {}\n", gethostname()?.display()))?;
    Ok(fs::write("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n")?)
}

/// Mounts each guard whose file exists and lacks one. It tries them all, and gives the first failure.
pub fn guard(guards: &BTreeMap<PathBuf, Guard>) -> Result<()> {
    let apply = |path: &Path, guard| match guard {
        Guard::Anchored => Ok(attach(&clone_tree(path, 0)?, path)?),
        Guard::Frozen => Ok(attach(&clone_tree(path, MOUNT_ATTR_RDONLY)?, path)?),
        Guard::Hidden if path.symlink_metadata()?.is_dir() => {
            mount_memory(path, MsFlags::MS_RDONLY)
        }
        // A device that may not be opened, so that a read fails and does not look like an empty file.
        Guard::Hidden => Ok(attach(
            &clone_tree(Path::new(DEVICES[0]), MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV)?,
            path,
        )?),
    };
    let bare = guards.iter().filter(|(path, _)| is_mount(path) == Ok(false));
    let outcomes = bare.map(|(path, guard)| {
        apply(path, *guard).with_context(|| format!("cannot guard {}", path.display()))
    });
    Vec::from_iter(outcomes).into_iter().collect()
}
