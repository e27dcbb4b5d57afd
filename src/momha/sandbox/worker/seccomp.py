"""seccomp: which system calls a process may make."""

import ctypes
import errno
import os
import signal
import socket
import struct
from collections.abc import Iterable

from momha.sandbox.worker import libc
from momha.sandbox.worker.syscalls import ARCHITECTURES, CHECKED, HARMLESS, METADATA, SIDE_DOORS, SOCKETS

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
        """A method, so that the code which the kernel is about to read stays alive."""
        self._install()


def allow_list() -> Filter:
    """No sockets, programs, signals, threads, links or changes of owner and mode."""
    harmless = {name: [_step(_RETURN, _ALLOW)] for name in HARMLESS}
    return Filter(harmless | {name: _argument_check(*rule) for name, rule in _ARGUMENTS.items()}, _DENY)


def for_programs() -> Filter:
    """No Unix sockets: Docker, systemd or tmux would act for it, unconfined.

    Programs give up when they cannot set a mode, so changes of metadata seem to work, and do nothing.
    """
    cases = {name: _argument_check(*_ARGUMENTS[name]) for name in ("open", "openat")}
    cases["socket"] = _argument_check(0, _WHOLE, (socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK))
    cases["socketpair"] = _argument_check(1, 0xF, (socket.SOCK_STREAM, socket.SOCK_SEQPACKET))
    cases |= {name: [_step(_RETURN, _PRETEND)] for name in METADATA}
    return Filter(cases | {name: [_step(_RETURN, _ABSENT)] for name in SIDE_DOORS}, _ALLOW)


def no_more_processes() -> Filter:
    """Goes on top of the allow list."""
    return Filter({name: [_step(_RETURN, _DENY)] for name in ("clone", "fork", "prctl")}, _ALLOW)
