"""The Linux worker. A warm process forks a confined one for each harness, which forks one for each example.

The warm process is started fresh, so no child inherits a key or an answer.
"""

import json
import os
import resource
import signal
import socket
from contextlib import suppress
from importlib import import_module
from itertools import pairwise
from typing import Any

from momha.sandbox.worker import examples, landlock, libc, resources, scratch, seccomp
from momha.sandbox.worker.channel import Channel
from momha.sandbox.worker.harness import LoadedHarness
from momha.sandbox.worker.rehearsal import rehearse

_MB = 2**20


def main(control_descriptor: int, settings: dict[str, Any]) -> None:
    control = socket.socket(fileno=control_descriptor)
    libc.prctl(libc.PR_SET_CHILD_SUBREAPER, 1)
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # Short of memory, the kernel takes a worker and not the run.
    rehearse()
    running: set[int] = set()
    try:
        control.send(b"0")
        while True:
            order, descriptors, _, _ = socket.recv_fds(control, examples.ORDER_BYTES, 2)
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
        examples.enter(f"{folder}/learn")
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
        examples.serve(orders, harness, _size(sizes) + settings["example_mb"] * _MB, example_filter)


def _size(statm: int) -> int:
    return int(os.pread(statm, 64, 0).split()[0]) * resource.getpagesize()
