//! The system calls that reach past the namespaces.

use std::collections::BTreeMap;

use anyhow::Result;
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// Other processes' memory, the user's key rings, the kernel's log, and large parts of the kernel that no
/// server needs. `io_uring` could also open a socket without the call that is filtered below.
const REFUSED: [libc::c_long; 11] = [
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_syslog,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_io_uring_setup,
];
/// x86-64 has a second set of calls, whose numbers have this bit.
const X32: i64 = 0x4000_0000;

/// Applies to this thread, and to all that it starts. A call of another architecture kills the process.
pub fn restrict(allows_unix_sockets: bool) -> Result<()> {
    let is = |index, operator: SeccompCmpOp, value: i32| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, operator, value as u64)
    };
    let mut rules = BTreeMap::from(REFUSED.map(|call| (call, Vec::new())));
    // Only these families stay within a network namespace. `AF_VSOCK`, for one, reaches a virtual machine's host.
    let families = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]
        .into_iter()
        .chain(allows_unix_sockets.then_some(libc::AF_UNIX));
    rules.insert(
        libc::SYS_socket,
        vec![SeccompRule::new(
            families.map(|family| is(0, Ne, family)).collect::<Result<_, _>>()?,
        )?],
    );
    if !allows_unix_sockets {
        // One of a pair of datagram sockets can send to any path. `SOCK_RAW` gives such a pair too.
        let of_kind = |kind| SeccompRule::new(vec![is(1, MaskedEq(0xf), kind)?]);
        rules.insert(
            libc::SYS_socketpair,
            vec![of_kind(libc::SOCK_DGRAM)?, of_kind(libc::SOCK_RAW)?],
        );
    }
    rules.insert(libc::SYS_ioctl, vec![SeccompRule::new(vec![is(1, Eq, libc::TIOCSTI as i32)?])?]);
    if cfg!(target_arch = "x86_64") {
        rules.extend(rules.clone().into_iter().map(|(call, rules)| (call | X32, rules)));
    }
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        refuse,
        std::env::consts::ARCH.try_into()?,
    )?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};

    /// The tests of the program take this path only on an older kernel.
    #[test]
    fn where_landlock_cannot_guard_them_no_unix_socket_reaches_a_path() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("socket");
        let _listener = UnixListener::bind(&path).unwrap();
        assert!(UnixStream::connect(&path).is_ok());
        let confined = std::thread::spawn(move || {
            super::restrict(false).unwrap();
            [
                UnixStream::connect(&path).is_ok(),
                UnixDatagram::pair().is_ok(),
                UnixStream::pair().is_ok(),
            ]
        });
        assert_eq!(confined.join().unwrap(), [false, false, true]);
    }
}
