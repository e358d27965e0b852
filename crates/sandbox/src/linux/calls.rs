//! The system calls that `nix` does not wrap, or cannot make safe. All of the crate's unsafe code is here.

#![allow(unsafe_code, reason = "each block says why it is sound")]

use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::path::Path;

use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::unistd::ForkResult;
use nix::{NixPath, Result};

/// Takes over a descriptor that was inherited, received or just made, and that nothing else holds.
pub fn adopt(fd: RawFd) -> OwnedFd {
    // SAFETY: each caller has the number from the kernel or the parent, and uses it once.
    unsafe { OwnedFd::from_raw_fd(fd) }
}

/// Only for the helper, which has one thread.
pub fn fork() -> Result<ForkResult> {
    // SAFETY: with one thread, no lock is held by a thread that the child lacks.
    unsafe { nix::unistd::fork() }
}

/// Keeps every descriptor but the three streams from the programs that this process starts.
pub fn close_all_on_exec() -> Result<()> {
    // SAFETY: it takes numbers alone, and closes nothing yet.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC)
    })
    .map(drop)
}

/// A copy of the mounts at `path`, with more of the `MOUNT_ATTR_` flags. A link is copied and not followed.
pub fn clone_tree(path: &Path, attributes: u64) -> Result<OwnedFd> {
    let flags = libc::OPEN_TREE_CLONE
        | libc::OPEN_TREE_CLOEXEC
        | (libc::AT_RECURSIVE | libc::AT_SYMLINK_NOFOLLOW) as u32;
    // SAFETY: the path ends in a NUL, and outlives the call.
    let tree = path.with_nix_path(|path| unsafe {
        libc::syscall(libc::SYS_open_tree, libc::AT_FDCWD, path.as_ptr(), flags)
    })?;
    let tree = adopt(Errno::result(tree)? as RawFd);
    set_attributes(
        tree.as_raw_fd(),
        Path::new(""),
        libc::AT_EMPTY_PATH | libc::AT_RECURSIVE,
        attributes,
    )
    .map(|()| tree)
}

/// Makes one mount read-only, and leaves those beneath it.
pub fn make_read_only(path: &Path) -> Result<()> {
    set_attributes(libc::AT_FDCWD, path, 0, libc::MOUNT_ATTR_RDONLY)
}

fn set_attributes(base: RawFd, path: &Path, flags: libc::c_int, attr_set: u64) -> Result<()> {
    let change = libc::mount_attr { attr_set, attr_clr: 0, propagation: 0, userns_fd: 0 };
    // SAFETY: both pointers outlive the call, and the size is that of the structure.
    let call = |path: &std::ffi::CStr| unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            base,
            path.as_ptr(),
            flags,
            &raw const change,
            size_of_val(&change),
        )
    };
    Errno::result(path.with_nix_path(call)?).map(drop)
}

/// Mounts a [`clone_tree`] at `target`, which is not followed if it is a link.
pub fn attach(tree: &OwnedFd, target: &Path) -> Result<()> {
    // SAFETY: both paths end in a NUL, and outlive the call.
    let call = |target: &std::ffi::CStr| unsafe {
        libc::syscall(
            libc::SYS_move_mount,
            tree.as_raw_fd(),
            c"".as_ptr(),
            libc::AT_FDCWD,
            target.as_ptr(),
            libc::MOVE_MOUNT_F_EMPTY_PATH,
        )
    };
    Errno::result(target.with_nix_path(call)?).map(drop)
}

/// Whether something is mounted at `path` itself.
pub fn is_mount(path: &Path) -> Result<bool> {
    // The 256 bytes of a `statx`, whose second 64-bit word holds the attributes.
    let mut status = [0_u64; 32];
    // SAFETY: the buffer has the size and alignment of the structure, and the path ends in a NUL.
    let call = |path: &std::ffi::CStr| unsafe {
        libc::syscall(
            libc::SYS_statx,
            libc::AT_FDCWD,
            path.as_ptr(),
            libc::AT_SYMLINK_NOFOLLOW,
            0,
            status.as_mut_ptr(),
        )
    };
    const MOUNT_ROOT: u64 = 0x2000;
    Errno::result(path.with_nix_path(call)?).map(|_| status[1] & MOUNT_ROOT != 0)
}

/// The version of Landlock's interface.
pub fn landlock_version() -> Result<i64> {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel reads no memory.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, ASK_VERSION)
    })
}

/// Brings the loopback interface up, with more addresses.
pub fn start_loopback(addresses: impl Iterator<Item = Ipv4Addr>) -> Result<()> {
    let socket = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    let request = |number: libc::c_ulong, name: &str, value: &[u8]| {
        // An `ifreq` is a name of 16 bytes, and then a union of 24.
        let mut request = [0_u8; 40];
        request[..name.len()].copy_from_slice(name.as_bytes());
        request[16..16 + value.len()].copy_from_slice(value);
        // SAFETY: the kernel copies at most the structure's 40 bytes, at any alignment.
        Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), number as _, request.as_mut_ptr()) })
            .map(drop)
    };
    request(libc::SIOCSIFFLAGS, "lo", &(libc::IFF_UP as i16).to_ne_bytes())?;
    for (address, number) in addresses.filter(|address| !address.is_loopback()).zip(1_u32..) {
        let value =
            [&(libc::AF_INET as u16).to_ne_bytes()[..], &[0; 2], &address.octets()].concat();
        request(libc::SIOCSIFADDR, &format!("lo:{number}"), &value)?;
    }
    Ok(())
}

/// Gives up every capability for good, so that even root's programs start with none.
pub fn drop_capabilities() -> Result<()> {
    for capability in 0_usize.. {
        // SAFETY: it takes numbers alone.
        match Errno::result(unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability, 0, 0, 0) }) {
            Err(Errno::EINVAL) => break,
            other => other?,
        };
    }
    const VERSION_3: u32 = 0x2008_0522;
    let (mut header, none) = ([VERSION_3, 0], [0_u32; 6]);
    // SAFETY: the arrays have the layout of the header, and of the two sets that this version takes.
    Errno::result(unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), none.as_ptr()) })
        .map(drop)
}
