"""The Linux calls that Python's standard library lacks."""

import ctypes
import os
import signal
import struct
from collections.abc import Callable

PR_SET_PDEATHSIG = 1
PR_SET_SECCOMP = 22
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION_3 = 0x20080522
_CAP_DAC_READ_SEARCH = 1 << 2

Argument = int | bytes | ctypes.Array[ctypes.c_char] | None

_libc = ctypes.PyDLL(None, use_errno=True)  # None of these calls waits, so they keep the interpreter's lock.

# Without the hooks of `os.fork`, which mend threads and reseed: a worker has one thread, and each example its seed.
fork: Callable[[], int] = _libc.fork


def prepare(function: str, *arguments: Argument) -> Callable[..., int]:
    """Return a function of the C library, with its first arguments converted once."""
    target = getattr(_libc, function)
    wide = tuple(ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in arguments)

    def prepared(*more: Argument) -> int:
        result: int = target(*wide, *more)
        if result < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return result

    return prepared


def call(function: str, *arguments: Argument) -> int:
    """Call a function of the C library, and raise an OSError if it fails."""
    return prepare(function, *arguments)()


def prctl(option: int, value: int, pointer: bytes | None = None) -> None:
    """Set an option of this process."""
    call("prctl", option, value, pointer, 0, 0)


die_with_parent = prepare("prctl", PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def drop_capabilities() -> None:
    """Drop root's rights, but that to read a Python which another user owns. Landlock still bounds that one."""
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION_3, 0))
    sets = ctypes.create_string_buffer(24)
    call("capget", header, sets)
    kept = struct.unpack("6I", sets.raw)[0] & _CAP_DAC_READ_SEARCH
    call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))
