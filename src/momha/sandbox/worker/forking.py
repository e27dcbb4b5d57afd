"""The Linux worker. A warm process forks a confined one for each harness, which forks one for each example.

The warm process is started fresh, so no child inherits a key or an answer.
"""

import gc
import json
import os
import resource
import shutil
import signal
import socket
import tempfile
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

from momha.sandbox.worker import landlock, libc, resources, seccomp
from momha.sandbox.worker.channel import Channel
from momha.sandbox.worker.harness import LoadedHarness

_ORDER_BYTES = 8192
_MB = 2**20


def main(control_descriptor: int, settings: dict[str, Any]) -> None:
    control = socket.socket(fileno=control_descriptor)
    libc.prctl(libc.PR_SET_CHILD_SUBREAPER, 1)
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # Short of memory, the kernel takes a worker and not the run.
    running: set[int] = set()
    try:
        control.send(b"0")
        while True:
            order, descriptors, _, _ = socket.recv_fds(control, _ORDER_BYTES, 2)
            if not order:
                break
            if descriptors:
                folder, needs_kit = json.loads(order)
                if needs_kit:  # Once, for all later children; but only when needed, as it slows every fork.
                    import_module("momha.kit")
                pid = _fork(_harness_process, settings, folder, *descriptors)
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
        shutil.rmtree(settings["root"], ignore_errors=True)


def _stop_group(leader: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            os.waitpid(-leader, 0)


def _fork(child: Callable[..., None], *arguments: Any) -> int:
    parent = os.getpid()
    if pid := os.fork():
        return pid
    try:
        libc.prctl(libc.PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() == parent:
            child(*arguments)
    finally:
        os._exit(0)


def _keep_only(*descriptors: int) -> None:
    start = 3
    for descriptor in sorted(descriptors):
        os.closerange(start, descriptor)
        start = descriptor + 1
    os.closerange(start, 1024)


def _enter(scratch: str) -> None:
    os.chdir(scratch)
    tempfile.tempdir = scratch


def _harness_process(settings: dict[str, Any], folder: str, talk: int, orders_descriptor: int) -> None:
    _keep_only(talk, orders_descriptor)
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
        landlock.restrict([*_rules(settings["listable"], landlock.LIST), *_usable(settings["readable"], folder)])
        seccomp.allow_list().install()
    except OSError as error:
        channel.receive()  # Or the host's write could fail first, and hide the reason.
        channel.send("failed", cause="unconfined", message=str(error))
        return
    harness = LoadedHarness(channel)
    if not harness.learn(channel):
        return
    memory = _size(sizes) + settings["example_mb"] * _MB
    readable = [*settings["broadly_readable"], f"{folder}/learn"]
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.freeze()  # Or a child's first collection copies every page.

    def example_process(scratch: str, descriptor: int) -> None:
        _keep_only(descriptor)
        _enter(scratch)
        resources.cap(resource.RLIMIT_AS, memory)
        landlock.restrict(_usable(readable, scratch))
        example_filter.install()
        own_channel = Channel(descriptor)
        own_channel.send("started", pid=os.getpid())
        harness.run(own_channel)

    while True:
        order, descriptors, _, _ = socket.recv_fds(orders, _ORDER_BYTES, 1)
        if not order:
            return
        _fork(example_process, json.loads(order), descriptors[0])
        os.close(descriptors[0])


def _size(statm: int) -> int:
    return int(os.pread(statm, 64, 0).split()[0]) * resource.getpagesize()


def _rules(paths: list[str], rights: int) -> list[tuple[str, int]]:
    return [(path, rights) for path in paths]


def _usable(readable: list[str], writable: str) -> list[tuple[str, int]]:
    return [*_rules(readable, landlock.READ), *_rules([writable, os.devnull], landlock.WRITE)]
