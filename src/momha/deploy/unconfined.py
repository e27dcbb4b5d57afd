"""Running a harness on threads of this process, through the same wire as a confined one."""

import copy
import json
import socket
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from contextvars import ContextVar
from functools import partial
from types import ModuleType
from typing import Any

from momha.deploy.bundle import OTHER_HASH_SEED, Bundle, rehearse
from momha.deploy.isolation import LearnedState, Turns, lock_for, shared
from momha.errors import InputError
from momha.sandbox.conversation import Conversation, Line, seconds_queued
from momha.sandbox.protocol import Host, Learned, Limits, Outcome, Program, Sandbox
from momha.sandbox.worker.client import Channel
from momha.sandbox.worker.harness import LoadedHarness, report_failure

_STEP: ContextVar["_Step"] = ContextVar("step")


@asynccontextmanager
async def in_this_process(bundle: Bundle) -> AsyncIterator[Sandbox]:
    """Open a sandbox that confines nothing.

    It refuses a harness that this process's hash seed makes act otherwise than when it was scored.
    """
    sandbox, scored = _ThisProcess(bundle.manifest.limits), bundle.manifest.rehearsal
    if scored and sys.flags.hash_randomization and await rehearse(sandbox, bundle) != scored:
        raise InputError(OTHER_HASH_SEED)
    yield sandbox


class _Step(Channel):
    """One thread's end of the wire. Its harness computes only in its turns."""

    def __init__(self, end: socket.socket, turns: Turns) -> None:
        super().__init__(end.fileno())
        self._end, self._turns = end, turns

    def take(self, work: Callable[[Turns], object]) -> None:
        _STEP.set(self)
        with self._end, suppress(OSError, SystemExit):
            try:
                self._turns.begin()
                try:
                    result = copy.deepcopy(work(self._turns))  # It may hold a row that the example changed.
                finally:
                    self._turns.end()
                self.send("done", result=result)
            except BaseException as error:  # noqa: BLE001 - sys.exit() and the like are the harness's failures too
                report_failure(self, error)

    def write(self, unsent: bytes) -> None:
        self._end.sendall(unsent)

    def receive(self) -> Any:
        self._turns.end()
        try:
            with self._end.makefile("rb") as lines:
                if not (line := lines.readline()):
                    raise SystemExit  # The host is done with this example.
                return json.loads(line)
        finally:
            self._turns.begin()


class _ThisThreads(Channel):
    """The channel of the one client, which whatever was learned may hold. It leads to the current thread's step."""

    def send(self, kind: str, **fields: Any) -> None:
        _STEP.get().send(kind, **fields)

    def receive(self) -> Any:
        return _STEP.get().receive()


class _Harness:
    """A harness that learns and runs on threads."""

    def __init__(self, program: Program, limits: Limits) -> None:
        self._program, self._limits = program, limits
        self._loaded = LoadedHarness(_ThisThreads(-1))
        self._lock, self._module = lock_for(program.source), ModuleType("harness")
        self._rows: list[dict[str, Any]] = []
        self.learning = Outcome()

    async def learn(self, host: Host) -> None:
        limits = self._limits.for_learning(self._program.size)
        self.learning = await self._step(self._learn, self._program.seed, limits, host)
        if not self.learning.failure:
            kept = [self._loaded._client, *self._rows]
            self._state = LearnedState(self._loaded._harness, self._module, kept, _is_of_kit)

    async def run(self, example: dict[str, Any], seed: int, host: Host) -> Outcome:
        return await self._step(partial(self._run, json.loads(json.dumps(example))), seed, self._limits, host)

    def _learn(self, _: Turns) -> object:
        job = self._program.job()
        for rows in (job["train"], job["config"]["corpus"]):
            rows[:] = map(shared, rows)
            self._rows += rows
        users_own = sys.modules.get("harness")
        try:
            return self._loaded._learn(job)
        finally:
            self._module = sys.modules.pop("harness", self._module)
            sys.modules.update({"harness": users_own} if users_own else {})

    def _run(self, example: dict[str, Any], turns: Turns) -> object:
        """Run an example on a copy, so that it leaves nothing for the next."""
        loaded = copy.copy(self._loaded)
        loaded._harness = self._state.copy_for(turns)
        return loaded._run({"example": example})

    async def _step(self, work: Callable[[Turns], object], seed: int, limits: Limits, host: Host) -> Outcome:
        ours, theirs = socket.socketpair()
        turns = Turns(self._lock, seed, self._program.source)
        with ours, Line(ours) as line, closing(turns):
            thread = threading.Thread(target=_Step(theirs, turns).take, args=(work,), name="harness", daemon=True)
            thread.start()

            def waited() -> float:
                return turns.seconds_waited() + seconds_queued(thread.native_id)

            return await Conversation(line, limits, host, lambda: None, waited).hold()


class _ThisProcess:
    """A sandbox whose harnesses run here."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits

    @asynccontextmanager
    async def learn(self, program: Program, host: Host) -> AsyncIterator[Learned]:
        harness = _Harness(program, self._limits)
        await harness.learn(host)
        yield harness


def _is_of_kit(module: str) -> bool:
    return module.startswith("momha.kit")
