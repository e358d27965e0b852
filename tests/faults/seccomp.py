"""Linux's user notifications, by which a program waits for our word before it changes a file.

As a program, this runs a command that way, and hands the listener to its parent over a socket.
"""

import ctypes
import fcntl
import os
import socket
import struct
import sys

# What each call does, the argument that names its file, and its numbers on x86-64 and AArch64.
_CALLS = {
    "write": ("write", 0, 1, 64),
    "writev": ("write", 0, 20, 66),
    "pwrite64": ("write", 0, 18, 68),
    "pwritev": ("write", 0, 296, 70),
    "sendfile": ("write", 0, 40, 71),
    "copy_file_range": ("write", 2, 326, 285),
    "ftruncate": ("write", 0, 77, 46),
    "fsync": ("sync", 0, 74, 82),
    "fdatasync": ("sync", 0, 75, 83),
    "rename": ("publish", 1, 82, None),
    "renameat": ("publish", 3, 264, 38),
    "renameat2": ("publish", 3, 316, 276),
    "link": ("publish", 1, 86, None),
    "linkat": ("publish", 3, 265, 37),
}
_MACHINE = ["x86_64", "aarch64"].index(os.uname().machine)
CALLS = {all[_MACHINE]: (kind, at) for kind, at, *all in _CALLS.values() if all[_MACHINE]}

# From linux/filter.h, linux/prctl.h and linux/seccomp.h.
SECCOMP = [317, 277][_MACHINE]
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
ALLOW, NOTIFY = 0x7FFF0000, 0x7FC00000
SET_NO_NEW_PRIVS, SET_MODE_FILTER, NEW_LISTENER = 38, 1, 8
RECEIVE, SEND, CONTINUE = 0xC0502100, 0xC0182101, 1


def receive(listener):
    """The next call's ticket, its kind, and the path that it changes."""
    notice = fcntl.ioctl(listener, RECEIVE, bytes(80))
    ticket, thread, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", notice)
    kind, at = CALLS[number]
    if kind != "publish":
        return ticket, kind, os.readlink(f"/proc/{thread}/fd/{arguments[at]}")
    with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
        path = os.pread(memory.fileno(), 4096, arguments[at])
    return ticket, kind, os.fsdecode(path.partition(b"\0")[0])


def answer(listener, ticket, error=0):
    """Lets the call go on, or fails it with an `errno`."""
    fcntl.ioctl(listener, SEND, struct.pack("QqiI", ticket, 0, -error, 0 if error else CONTINUE))


def listen():
    rules = [(LOAD, 0, 0, 0)]
    rules += [(JUMP_IF_EQUAL, len(CALLS) - at, 0, number) for at, number in enumerate(CALLS)]
    rules += [(RETURN, 0, 0, ALLOW), (RETURN, 0, 0, NOTIFY)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    program = struct.pack("HP", len(rules), ctypes.addressof(code))
    libc = ctypes.CDLL(None, use_errno=True)
    libc.prctl(*map(ctypes.c_ulong, (SET_NO_NEW_PRIVS, 1, 0, 0, 0)))
    listener = libc.syscall(SECCOMP, SET_MODE_FILTER, NEW_LISTENER, program)
    if listener < 0:
        raise OSError(ctypes.get_errno(), "these tests need seccomp, as of Linux 5.8")
    return listener


if __name__ == "__main__":
    with socket.socket(fileno=int(sys.argv[1])) as parent:
        socket.send_fds(parent, [b"."], [listen()])
    os.execv(sys.argv[2], sys.argv[2:])
