"""seccomp: which system calls a process may make.

The tables have each call's number on x86-64 and on 64-bit Arm, which lacks the old forms.
"""

import ctypes
import errno
import os
import signal
import socket
import struct
from collections.abc import Iterable

from momha.sandbox.worker import libc

ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # Column, and seccomp's audit value.

# fmt: off
# They touch only the process itself, its open files, or paths that Landlock checks.
HARMLESS = {
    "read": (0, 63), "write": (1, 64), "readv": (19, 65), "writev": (20, 66), "pread64": (17, 67),
    "pwrite64": (18, 68), "lseek": (8, 62), "close": (3, 57), "close_range": (436, 436), "dup": (32, 23),
    "dup2": (33, None), "dup3": (292, 24), "fsync": (74, 82), "fdatasync": (75, 83), "ftruncate": (77, 46),
    "getdents64": (217, 61), "recvmsg": (47, 212), "poll": (7, None), "ppoll": (271, 73),
    "select": (23, None), "pselect6": (270, 72),

    "stat": (4, None), "fstat": (5, 80), "lstat": (6, None), "newfstatat": (262, 79), "statx": (332, 291),
    "access": (21, None), "faccessat": (269, 48), "faccessat2": (439, 439), "readlink": (89, None),
    "readlinkat": (267, 78), "getcwd": (79, 17), "chdir": (80, 49), "mkdir": (83, None), "mkdirat": (258, 34),
    "rmdir": (84, None), "unlink": (87, None), "unlinkat": (263, 35), "rename": (82, None),
    "renameat": (264, 38),

    "brk": (12, 214), "munmap": (11, 215), "mremap": (25, 216), "mprotect": (10, 226), "madvise": (28, 233),
    "futex": (202, 98), "set_robust_list": (273, 99), "set_tid_address": (218, 96), "rseq": (334, 293),
    "rt_sigaction": (13, 134), "rt_sigprocmask": (14, 135), "rt_sigreturn": (15, 139),
    "sigaltstack": (131, 132), "restart_syscall": (219, 128), "exit": (60, 93), "exit_group": (231, 94),

    "clock_gettime": (228, 113), "clock_getres": (229, 114), "clock_nanosleep": (230, 115),
    "nanosleep": (35, 101), "gettimeofday": (96, 169), "time": (201, None), "times": (100, 153),
    "getrusage": (98, 165), "getrandom": (318, 278), "sched_yield": (24, 124),
    "sched_getaffinity": (204, 123), "uname": (63, 160), "sysinfo": (99, 179), "getpid": (39, 172),
    "getppid": (110, 173), "gettid": (186, 178), "getuid": (102, 174), "geteuid": (107, 175),
    "getgid": (104, 176), "getegid": (108, 177),

    "landlock_create_ruleset": (444, 444), "landlock_add_rule": (445, 445),
    "landlock_restrict_self": (446, 446),
}

# Allowed only with certain arguments, or only to the process that starts examples.
CHECKED = {
    "open": (2, None), "openat": (257, 56), "mmap": (9, 222), "ioctl": (16, 29), "fcntl": (72, 25),
    "prlimit64": (302, 261), "prctl": (157, 167), "clone": (56, 220), "fork": (57, None),
}

# An outside program may make any call but these. Landlock does not check a file's mode, owner, times or attributes.
METADATA = {
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452), "chown": (92, None),
    "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54), "utime": (132, None), "utimes": (235, None),
    "futimesat": (261, None), "utimensat": (280, 88), "setxattr": (188, 5), "lsetxattr": (189, 6),
    "fsetxattr": (190, 7), "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "setxattrat": (463, 463), "removexattrat": (466, 466), "file_setattr": (469, 469),
}
# Ways round the filter, round early versions of Landlock, or to the user's keyring.
SIDE_DOORS = {
    "io_uring_setup": (425, 425), "openat2": (437, 437), "open_by_handle_at": (304, 265), "truncate": (76, 45),
    "add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219),
}
SOCKETS = {"socket": (41, 198), "socketpair": (53, 199)}
# fmt: on


_LOAD, _AND, _JUMP_IF_EQUAL, _JUMP_IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_ALLOW, _DENY, _KILL = 0x7FFF0000, 0x00050000 | errno.EPERM, 0x80000000
_PRETEND, _ABSENT = 0x00050000, 0x00050000 | errno.ENOSYS
_X32 = 0x40000000  # The same calls under other numbers.
_FILTER_MODE = 2
_WHOLE = 0xFFFFFFFF
_PLAIN_FORK = 0x01200000 | signal.SIGCHLD  # With CLONE_CHILD_SETTID and CLONE_CHILD_CLEARTID, as glibc asks.

# Before version 3, Landlock lets a read-only open empty a file.
_OPEN_MODES = (os.O_RDONLY, os.O_WRONLY, os.O_RDWR, os.O_WRONLY | os.O_TRUNC, os.O_RDWR | os.O_TRUNC)
# As numbers, the same on both kinds of processor: each module that names them would slow every fork.
_MAP_SHARED, _FIONCLEX, _FIOCLEX = 1, 0x5450, 0x5451
_FCNTL = {"F_DUPFD": 0, "F_GETFD": 1, "F_SETFD": 2, "F_GETFL": 3, "F_GETLK": 5, "F_DUPFD_CLOEXEC": 1030}

# For each call: which argument, which of its bits, and the values that they may have.
_ARGUMENTS: dict[str, tuple[int, int, Iterable[int]]] = {
    "open": (1, os.O_ACCMODE | os.O_TRUNC, _OPEN_MODES),
    "openat": (2, os.O_ACCMODE | os.O_TRUNC, _OPEN_MODES),
    "mmap": (3, _MAP_SHARED, (0,)),  # Shared memory would connect the examples.
    "ioctl": (1, _WHOLE, (_FIOCLEX, _FIONCLEX)),
    "fcntl": (1, _WHOLE, _FCNTL.values()),  # No F_SETOWN: it signals.
    "prlimit64": (0, _WHOLE, (0,)),
    "prctl": (0, _WHOLE, (libc.PR_SET_PDEATHSIG, libc.PR_SET_SECCOMP)),
    "clone": (0, _WHOLE, (_PLAIN_FORK, signal.SIGCHLD)),
    "fork": (0, 0, (0,)),
}


def _step(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, if_true, if_false, value)


def _argument_check(position: int, mask: int, values: Iterable[int]) -> list[bytes]:
    steps = [_step(_LOAD, _ARGUMENTS_AT + 8 * position), _step(_AND, mask)]
    for value in values:
        steps += [_step(_JUMP_IF_EQUAL, value, 0, 1), _step(_RETURN, _ALLOW)]
    return [*steps, _step(_RETURN, _DENY)]


class Filter:
    """A compiled filter. `cases` has the steps for some calls by their names, and `otherwise` is for the rest."""

    def __init__(self, cases: dict[str, list[bytes]], otherwise: int) -> None:
        machine = os.uname().machine
        if machine not in ARCHITECTURES:
            raise OSError(f"there is no system call filter for {machine} processors")
        column, audit_value = ARCHITECTURES[machine]
        numbers = HARMLESS | CHECKED | METADATA | SIDE_DOORS | SOCKETS
        steps = [
            _step(_LOAD, _ARCHITECTURE_AT),
            _step(_JUMP_IF_EQUAL, audit_value, 1, 0),
            _step(_RETURN, _KILL),
            _step(_LOAD, _NUMBER_AT),
            _step(_JUMP_IF_AT_LEAST, _X32, 0, 1),
            _step(_RETURN, _DENY),
        ]
        for name, body in cases.items():
            if (number := numbers[name][column]) is not None:
                steps += [_step(_JUMP_IF_EQUAL, number, 0, len(body)), *body]
        steps.append(_step(_RETURN, otherwise))
        self._code = ctypes.create_string_buffer(b"".join(steps))
        program = struct.pack("HP", len(steps), ctypes.addressof(self._code))
        self._install = libc.prepare("prctl", libc.PR_SET_SECCOMP, _FILTER_MODE, program, 0, 0)

    def install(self) -> None:
        """Apply the filter to this process. As a method, it keeps alive the code that the kernel is about to read."""
        self._install()


def allow_list() -> Filter:
    """Return a harness's filter: no sockets, programs, signals, threads, links or changes of owner and mode."""
    harmless = {name: [_step(_RETURN, _ALLOW)] for name in HARMLESS}
    return Filter(harmless | {name: _argument_check(*rule) for name, rule in _ARGUMENTS.items()}, _DENY)


def for_programs() -> Filter:
    """Return an outside program's filter. It bars Unix sockets: Docker, systemd or tmux would act for it, unconfined.

    Programs give up when they cannot set a mode, so changes of metadata seem to work, and do nothing.
    """
    cases = {name: _argument_check(*_ARGUMENTS[name]) for name in ("open", "openat")}
    cases["socket"] = _argument_check(0, _WHOLE, (socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK))
    cases["socketpair"] = _argument_check(1, 0xF, (socket.SOCK_STREAM, socket.SOCK_SEQPACKET))
    cases |= {name: [_step(_RETURN, _PRETEND)] for name in METADATA}
    return Filter(cases | {name: [_step(_RETURN, _ABSENT)] for name in SIDE_DOORS}, _ALLOW)


def no_more_processes() -> Filter:
    """Return an example's filter, which goes on top of the allow list."""
    return Filter({name: [_step(_RETURN, _DENY)] for name in ("clone", "fork", "prctl")}, _ALLOW)
