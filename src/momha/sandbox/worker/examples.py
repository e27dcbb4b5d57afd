"""Forking one process for each example.

Every object that parent or child touches after a fork costs the copy of a page, and those copies are most of what
an example costs. So this path is short, and all that can be is prepared before it.
"""

import gc
import os
import resource
import signal
import socket
import struct
import sys
from collections.abc import Callable

from momha.sandbox.worker import landlock, libc, resources, seccomp
from momha.sandbox.worker.harness import LoadedHarness

ORDER_BYTES = 8192
_DESCRIPTORS = struct.Struct("ii")


def enter(scratch: str | bytes) -> None:
    os.chdir(scratch)
    if "tempfile" in sys.modules:  # If it loads later, it finds that only this folder is writable.
        sys.modules["tempfile"].tempdir = os.fsdecode(scratch)  # type: ignore[attr-defined]


def serve(orders: socket.socket, harness: LoadedHarness, memory: int, last_filter: seccomp.Filter) -> None:
    """An order is a scratch folder's name, with the example's socket and its Landlock rule set."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    parent, memory_limit = os.getpid(), resources.lowered(resource.RLIMIT_AS, memory)
    receive, room = orders.recvmsg, socket.CMSG_LEN(_DESCRIPTORS.size)
    fork, close, unpack = libc.fork, os.close, _DESCRIPTORS.unpack
    enforce, install, most_files = landlock.enforce, last_filter.install, resources.OPEN_FILES
    go_to: Callable[[bytes], None] = enter if "tempfile" in sys.modules else os.chdir
    gc.freeze()  # Or a child's first collection copies every page.
    while True:
        scratch, attached, _, _ = receive(ORDER_BYTES, room)
        if not scratch:
            return
        talk, ruleset = unpack(attached[0][2])
        if (child := fork()) == 0:
            break
        if child < 0:
            return
        close(talk)
        close(ruleset)
    libc.die_with_parent()
    if os.getppid() != parent:
        return
    enforce(ruleset, 0)
    os.closerange(3, talk)
    os.closerange(talk + 1, most_files)
    go_to(scratch)
    resource.setrlimit(resource.RLIMIT_AS, memory_limit)
    install()
    os.write(talk, b'{"kind": "started", "pid": %d}\n' % os.getpid())
    harness.channel.descriptor = talk
    harness.run()
    os._exit(0)
