"""Starts one shell line confined, notes the history's files that it opens, and outlives all that it starts."""

import json
import os
import select
import shutil
import signal
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from inotify_simple import INotify, flags

from momha.sandbox.worker import landlock, libc, seccomp

_DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")


class _Opened:
    """The files that were opened in some folders. It is the kernel's record, so it holds for any program."""

    def __init__(self, folders: list[str]) -> None:
        self.files: set[str] = set()
        self.whole = True
        self.events: list[INotify] = []
        self._folders: dict[int, str] = {}
        try:
            self.events.append(INotify())
            for folder in folders:
                with suppress(FileNotFoundError):
                    self._folders[self.events[0].add_watch(folder, flags.OPEN)] = folder
        except OSError:  # The system's limit on watches.
            self.whole = False

    def drain(self) -> None:
        for event in self.events[0].read(timeout=0) if self.events else ():
            if event.mask & flags.Q_OVERFLOW:
                self.whole = False
            elif event.name and not event.mask & flags.ISDIR:
                self.files.add(os.path.join(self._folders[event.wd], event.name))


def main(descriptor: int, settings: dict[str, Any]) -> None:
    """Run the program until it ends or the host says stop, end all that it started, and report."""
    host = socket.socket(fileno=descriptor)
    libc.prctl(libc.PR_SET_CHILD_SUBREAPER, 1)
    complaint, their_complaint = os.pipe()
    started, start = os.pipe()
    if (child := os.fork()) == 0:
        os.close(start)
        _become_program(settings, their_complaint, started)
    os.close(their_complaint)
    try:
        opened = _Opened(settings["watched"])
        os.write(start, b"go")
        ended, status, host_is_gone = os.pidfd_open(child), None, False
        while status is None:
            ready = select.select([descriptor, ended, *map(INotify.fileno, opened.events)], [], [])[0]
            opened.drain()
            if descriptor in ready:
                host_is_gone = not host.recv(1)
                break
            if ended in ready:
                status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    finally:
        _end_descendants()
    if host_is_gone:  # The scratch home holds a copy of the user's login.
        return shutil.rmtree(settings["scratch"], ignore_errors=True)
    opened.drain()
    error = os.read(complaint, 4096).decode(errors="replace")
    report = {"status": status, "opened": sorted(opened.files), "all_opened": opened.whole, "error": error}
    return host.sendall(json.dumps(report).encode())


def _become_program(settings: dict[str, Any], complaint: int, started: int) -> NoReturn:
    try:
        os.setsid()
        os.chdir(settings["folder"])
        os.dup2(os.open(settings["stdin"], os.O_RDONLY), 0)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and programs would inherit that.
            signal.signal(number, signal.SIG_DFL)
        libc.prctl(libc.PR_SET_NO_NEW_PRIVS, 1)
        libc.drop_capabilities()
        rules = [(path, landlock.RUN) for path in settings["readable"]]
        rules += [(path, landlock.LIST) for path in settings["listable"]]
        rules += [(path, landlock.OWN) for path in (settings["folder"], settings["scratch"], *_DEVICES)]
        landlock.restrict(rules, network=True)
        seccomp.for_programs().install()
        _prove(settings["unreadable"], os.O_RDONLY, "read")
        _prove(settings["unwritable"], os.O_WRONLY, "write")
        if os.read(started, 2):
            os.execve("/bin/sh", ["sh", "-c", settings["line"]], settings["environment"])
    except (OSError, ValueError) as error:
        os.write(complaint, str(error).encode(errors="replace")[:4000])
    finally:
        os._exit(126)


def _prove(paths: list[str], mode: int, verb: str) -> None:
    for path in paths:
        try:
            os.close(os.open(path, mode | os.O_NONBLOCK))
        except OSError:
            continue
        raise OSError(f"it could {verb} {path}")


def _end_descendants() -> None:
    """Kill every descendant. Orphans come to this process, whatever session they moved to."""
    while True:
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                _, parent, group = stat.read_bytes().rpartition(b")")[2].split()[:3]
                if int(parent) == os.getpid():
                    os.kill(int(stat.parent.name), signal.SIGKILL)
                    if int(group) != os.getpgrp():
                        os.killpg(int(group), signal.SIGKILL)
        try:
            os.wait()
        except ChildProcessError:
            return
