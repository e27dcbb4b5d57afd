"""The Linux worker. A warm process forks a confined one for each harness, which forks one for each example.

The warm process is started fresh, so no child inherits a key or an answer.
"""

import gc
import json
import os
import resource
import signal
import socket
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from itertools import pairwise
from typing import Any

from momha.sandbox.worker import landlock, libc, resources, scratch, seccomp
from momha.sandbox.worker.client import Channel
from momha.sandbox.worker.harness import LoadedHarness

_MB = 2**20
_ORDER_BYTES = 8192
_DESCRIPTORS = struct.Struct("ii")
_ROUNDS = 20
_SOURCE = """
class Harness:
    def __init__(self, client, config):
        self.client = client

    def run(self, example):
        return {"prediction": self.client.chat(example["text"]).text}
"""
_LEARN: dict[str, Any] = {"source": _SOURCE, "config": {}, "online": False, "seed": 0, "documents": 0}
_EXAMPLE: dict[str, Any] = {"example": {"text": "text"}, "seed": 0}
_ANSWER: dict[str, Any] = {"replies": [{"text": "text", "truncated": False, "confidence": None, "tool_calls": []}]}


def main(control_descriptor: int, settings: dict[str, Any]) -> None:
    """Be the warm process: start and stop harnesses at the host's orders."""
    control = socket.socket(fileno=control_descriptor)
    libc.prctl(libc.PR_SET_CHILD_SUBREAPER, 1)
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # Short of memory, the kernel takes a worker and not the run.
    _warm_up()
    running: set[int] = set()
    try:
        control.send(b"0")
        while True:
            order, descriptors, _, _ = socket.recv_fds(control, _ORDER_BYTES, 2)
            if not order:
                break
            if descriptors:
                folder, kit_names = json.loads(order)
                for name in kit_names:  # Once, for all later children; but only when needed, as it slows every fork.
                    getattr(import_module("momha.kit"), name)
                pid = _fork_harness(settings, folder, *descriptors)
                os.setpgid(pid, pid)
                running.add(pid)
                for descriptor in descriptors:
                    os.close(descriptor)
            else:
                pid = int(order)
                running.remove(pid)
                _stop_group(pid)
            control.send(b"%d" % pid)
    finally:  # Also when the host was killed.
        for pid in running:
            _stop_group(pid)
        scratch.remove(settings["root"])
    os._exit(0)  # The host waits, and unloading libraries takes time.


def _stop_group(leader: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            os.waitpid(-leader, 0)


def _fork_harness(settings: dict[str, Any], folder: str, talk: int, orders: int) -> int:
    parent = os.getpid()
    if pid := os.fork():
        return pid
    try:
        libc.die_with_parent()
        if os.getppid() == parent:
            _harness_process(settings, folder, talk, orders)
    finally:
        os._exit(0)


def _harness_process(settings: dict[str, Any], folder: str, talk: int, orders_descriptor: int) -> None:
    """Confine this process, run the harness's `learn`, and then serve its examples."""
    for below, above in pairwise((2, *sorted((talk, orders_descriptor)), resources.OPEN_FILES)):
        os.closerange(below + 1, above)
    os.dup2(1, 2)  # stdout is /dev/null; the warm process's stderr is not.
    channel, orders = Channel(talk), socket.socket(fileno=orders_descriptor)
    try:
        os.setpgid(0, 0)
        sizes = os.open("/proc/self/statm", os.O_RDONLY)
        resources.cap_files()
        resources.cap(resource.RLIMIT_AS, _size(sizes) + (settings["learn_mb"] + settings["example_mb"]) * _MB)
        example_filter = seccomp.no_more_processes()
        _enter(f"{folder}/learn")
        libc.drop_capabilities()
        libc.prctl(libc.PR_SET_NO_NEW_PRIVS, 1)
        listable = [(path, landlock.LIST) for path in settings["listable"]]
        landlock.restrict([*listable, *landlock.usable(settings["readable"], [folder, os.devnull])])
        seccomp.allow_list().install()
    except OSError as error:
        channel.receive_job()  # Or the host's write could fail first, and hide the reason.
        channel.send("failed", cause="unconfined", message=str(error))
        return
    harness = LoadedHarness(channel)
    if harness.learn():
        _serve_examples(orders, harness, _size(sizes) + settings["example_mb"] * _MB, example_filter)


def _size(statm: int) -> int:
    return int(os.pread(statm, 64, 0).split()[0]) * resource.getpagesize()


def _enter(scratch: str | bytes) -> None:
    os.chdir(scratch)
    if "tempfile" in sys.modules:  # If it loads later, it finds that only this folder is writable.
        sys.modules["tempfile"].tempdir = os.fsdecode(scratch)  # type: ignore[attr-defined]


def _serve_examples(orders: socket.socket, harness: LoadedHarness, memory: int, last_filter: seccomp.Filter) -> None:
    """Fork a process for each order: a scratch folder's name, with the example's socket and its Landlock rule set.

    Every object that parent or child touches after a fork costs the copy of a page, and those copies are most of what
    an example costs. So this path is short, and all that can be is prepared before it.
    """
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    parent, memory_limit = os.getpid(), resources.lowered(resource.RLIMIT_AS, memory)
    receive, room = orders.recvmsg, socket.CMSG_LEN(_DESCRIPTORS.size)
    fork, close, unpack = libc.fork, os.close, _DESCRIPTORS.unpack
    enforce, install, most_files = landlock.enforce, last_filter.install, resources.OPEN_FILES
    go_to: Callable[[bytes], None] = _enter if "tempfile" in sys.modules else os.chdir
    gc.freeze()  # Or a child's first collection copies every page.
    while True:
        scratch, attached, _, _ = receive(_ORDER_BYTES, room)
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


def _warm_up() -> None:
    """Run a plain harness a few times.

    Python rewrites code and fills caches as it warms up, and no example should copy pages for that.
    """
    streams = sys.stdout, sys.stderr
    host, worker = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with host, worker:
        harness = LoadedHarness(Channel(worker.fileno()))
        for step, messages in [(harness.learn, [_LEARN]), *[(harness.run, [_EXAMPLE, _ANSWER])] * _ROUNDS]:
            for message in messages:
                host.send(json.dumps(message).encode() + b"\n")
            step()
            for _ in messages:
                host.recv(1)
    sys.stdout, sys.stderr = streams
