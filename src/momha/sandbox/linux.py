"""The Linux back end: the host's side of the forking worker."""

import asyncio
import errno
import json
import os
import signal
import socket
from asyncio.subprocess import DEVNULL, PIPE
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from momha.errors import HarnessError, StoppedError
from momha.sandbox import setup
from momha.sandbox.conversation import Conversation, Line, seconds_queued
from momha.sandbox.protocol import Failure, Host, Learned, Limits, Outcome, Program, WorkerLostError
from momha.sandbox.worker import landlock, scratch
from momha.sandbox.worker.scratch import scratch_in

_DYING_SECONDS = 0.2  # If the whole harness was killed, its examples may be seen to end before it does.
_NEVER = (0, 0)  # Times of access and change. An example cannot set them, and any use of the folder moves one.


@asynccontextmanager
async def start(root: Path, limits: Limits, hidden: list[Path]) -> AsyncIterator["WarmWorker"]:
    """Start the warm process, which ends with the block."""
    roots = setup.library_roots()
    settings = {
        "root": str(root),
        "readable": list(map(str, setup.without(roots, hidden))),
        # Imports list the folders that were split.
        "listable": [str(path) for path in roots if setup.holds_hidden(path, hidden)],
        "learn_mb": limits.learn_memory_mb,
        "example_mb": limits.memory_mb,
    }
    control, theirs = _order_pair()
    process = await setup.start_worker("forking", theirs, settings, stdout=DEVNULL, stderr=PIPE, cwd=root)
    assert process.stderr
    try:
        control.setblocking(False)
        if not await asyncio.get_running_loop().sock_recv(control, 32):
            raise StoppedError(f"The worker did not start: {(await process.stderr.read()).decode()[-400:]}")
        control.setblocking(True)
        yield WarmWorker(control, root, limits, list(map(str, roots)))
    finally:
        with control:
            control.shutdown(socket.SHUT_RDWR)  # Closing alone would wait for any fork that holds a copy.
        await process.wait()


class WarmWorker:
    """A sandbox that forks each harness from one warm process."""

    def __init__(self, control: socket.socket, root: Path, limits: Limits, libraries: list[str]) -> None:
        self._control, self._root, self._limits, self._libraries = control, root, limits, libraries

    @asynccontextmanager
    async def learn(self, program: Program, host: Host) -> AsyncIterator[Learned]:
        """Fork a confined process for a harness, and run its `learn`."""
        (talk, their_talk), (orders, their_orders) = socket.socketpair(), _order_pair()
        with scratch_in(self._root) as folder, talk, orders:
            Path(folder, "learn").mkdir()
            with their_talk, their_orders:
                order = [folder, setup.kit_names(program.source)]
                leader = self._order(order, their_talk.fileno(), their_orders.fileno())
            try:
                with closing(_HarnessProcess(leader, orders, folder, self._limits, self._libraries)) as harness:
                    await harness.learn(talk, program, host)
                    yield harness
            finally:
                with suppress(StoppedError):  # If the warm process died, its children went with it.
                    self._order(leader)

    def _order(self, order: object, *descriptors: int) -> int:
        try:
            socket.send_fds(self._control, [json.dumps(order).encode()], descriptors)
            return int(self._control.recv(32))
        except (OSError, ValueError):
            raise StoppedError("The worker process was killed. Is the machine short of memory?") from None


def _order_pair() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)


class _HarnessProcess:
    """The process that has learned, and forks one for each example."""

    def __init__(self, leader: int, orders: socket.socket, folder: str, limits: Limits, libraries: list[str]) -> None:
        self._leader, self._orders, self._folder, self._limits = leader, orders, folder, limits
        self._orders.setblocking(False)
        self._libraries, self._folders = libraries, _Folders(folder, self._is_member)
        self._rules: landlock.Rules | None = None
        self.learning = Outcome()

    def close(self) -> None:
        if self._rules:
            self._rules.close()

    async def learn(self, talk: socket.socket, program: Program, host: Host) -> None:
        with Line(talk) as line:
            line.stream(program.job_to_send())
            limits = self._limits.for_learning(program.size)
            queued = partial(seconds_queued, self._leader)
            self.learning = await Conversation(line, limits, host, self._watch_learning, queued).hold()
        try:
            self._watch_learning()
        except HarnessError as error:
            self.learning.failure = Failure(kind=error.kind, message=str(error))
        if self.learning.failure:
            with suppress(ProcessLookupError):
                os.killpg(self._leader, signal.SIGKILL)
        else:  # An example's rules only narrow the harness's, so they can be coarse, which is cheap.
            self._rules = landlock.Rules(landlock.usable([*self._libraries, f"{self._folder}/learn"], [os.devnull]))

    async def run(self, example: dict[str, Any], seed: int, host: Host) -> Outcome:
        if self.learning.failure:
            return Outcome(failure=self.learning.failure)
        scratch, pid = self._folders.take(), None
        try:
            talk, theirs = socket.socketpair()
            with talk, theirs, Line(talk) as line:
                line.send({"example": example, "seed": seed})
                await self._order_example(scratch, theirs)
                theirs.close()
                pid = self._checked(await line.started())
                watch, queued = partial(setup.check_scratch, scratch), partial(seconds_queued, pid)
                outcome = await Conversation(line, self._limits, host, watch, queued).hold()
        finally:
            with suppress(ProcessLookupError):
                if pid and self._is_member(pid):
                    os.kill(pid, signal.SIGKILL)
            self._folders.give_back(scratch, pid)
        if outcome.failure and outcome.failure.kind == "crash":
            await asyncio.sleep(_DYING_SECONDS)
            if self._is_gone():
                raise WorkerLostError
        return outcome

    async def _order_example(self, scratch: str, talk: socket.socket) -> None:
        assert self._rules
        while True:
            ruleset = self._rules.ruleset([(scratch, landlock.WRITE)])
            try:
                socket.send_fds(self._orders, [os.fsencode(scratch)], [talk.fileno(), ruleset])
            except OSError as error:
                if error.errno not in (errno.EAGAIN, errno.ETOOMANYREFS):  # Too many orders are on their way.
                    raise WorkerLostError from None
            else:
                return
            finally:
                os.close(ruleset)
            await asyncio.sleep(0.01)

    def _is_gone(self) -> bool:
        try:
            return not self._orders.recv(1)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def _checked(self, pid: int) -> int:
        """Return an id that the worker gave, if it is one of its examples. A quick one may have ended already."""
        with suppress(OSError):
            if pid == self._leader or os.getpgid(pid) != self._leader:
                raise WorkerLostError
        return pid

    def _is_member(self, pid: int) -> bool:
        try:
            return os.getpgid(pid) == self._leader
        except OSError:
            return False

    def _watch_learning(self) -> None:
        """Check the scratch folder, and catch copies made by `learn`.

        The filter must let this process fork its examples.
        """
        setup.check_scratch(self._folder)
        if sum(self._is_member(int(name)) for name in os.listdir("/proc") if name.isdigit()) > 1:
            raise HarnessError("processes", "the harness started another process")


class _Folders:
    """Scratch folders for a harness's examples. What is left goes with `parent`.

    Removing a folder can wait for the disk, and every call waits with it. Few examples use theirs, so one that is
    untouched goes to a later example.
    """

    def __init__(self, parent: str, is_running: Callable[[int], bool]) -> None:
        self._parent, self._is_running = parent, is_running
        self._returned: deque[tuple[int, str]] = deque()

    def take(self) -> str:
        """Return an empty folder."""
        for _ in range(len(self._returned)):
            pid, folder = self._returned.popleft()
            if self._is_running(pid):  # A killed process still finishes the system call that it is in.
                self._returned.append((pid, folder))
            elif _is_untouched(folder):
                return folder
            else:
                scratch.remove(folder)
        os.utime(folder := scratch.make_in(self._parent), ns=_NEVER)
        return folder

    def give_back(self, folder: str, pid: int | None) -> None:
        """Keep a folder for later, or remove it. `pid` is the process that had it, if that is known."""
        if pid and _is_untouched(folder):
            self._returned.append((pid, folder))
        else:
            scratch.remove(folder)


def _is_untouched(folder: str) -> bool:
    with suppress(OSError):
        status = os.lstat(folder)
        return (status.st_atime_ns, status.st_mtime_ns) == _NEVER
    return False
