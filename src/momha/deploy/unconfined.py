"""Running a harness on threads of this process, through the same wire as a confined one."""

import copy
import json
import socket
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from contextvars import ContextVar
from typing import Any

from momha import kit
from momha.deploy.generators import Generators
from momha.sandbox.conversation import Conversation
from momha.sandbox.limits import Limits
from momha.sandbox.line import Line
from momha.sandbox.outcome import Host, Learned, Outcome, Program, Sandbox
from momha.sandbox.worker.channel import Channel
from momha.sandbox.worker.harness import LoadedHarness, report_failure

_STEP: ContextVar["_Step"] = ContextVar("step")


class _Step(Channel):
    """One thread's end of the wire. While its harness computes, the global random generators are its own."""

    def __init__(self, end: socket.socket, generators: Generators) -> None:
        super().__init__(end.fileno())
        self._end, self._generators = end, generators

    def take(self, work: Callable[[], object]) -> None:
        _STEP.set(self)
        with self._end, suppress(OSError):
            try:
                self._generators.borrow()
                try:
                    result = work()
                finally:
                    self._generators.hand_back()
                self.send("done", result=result)
            except BaseException as error:  # noqa: BLE001 - sys.exit() and the like are the harness's failures too
                report_failure(self, error)

    def receive(self) -> Any:
        self._generators.hand_back()
        try:
            with self._end.makefile("rb") as lines:
                if not (line := lines.readline()):
                    raise SystemExit  # The host is done with this example.
                return json.loads(line)
        finally:
            self._generators.borrow()


class _ThisThreads(Channel):
    """All examples share one client, which whatever was learned may hold."""

    def send(self, kind: str, **fields: Any) -> None:
        _STEP.get().send(kind, **fields)

    def receive(self) -> Any:
        return _STEP.get().receive()


class _Harness:
    def __init__(self, program: Program, limits: Limits) -> None:
        self._program, self._limits = program, limits
        self._loaded = LoadedHarness(_ThisThreads(-1))
        self._unchanging: dict[int, Any] = {}
        self.learning = Outcome()

    async def learn(self, host: Host) -> None:
        limits = self._limits.for_learning(self._program.size)
        self.learning = await self._step(self._learn, self._program.seed, limits, host)

    async def run(self, example: dict[str, Any], seed: int, host: Host) -> Outcome:
        return await self._step(lambda: self._run(json.loads(json.dumps(example))), seed, self._limits, host)

    def _learn(self) -> object:
        job = json.loads(json.dumps(self._program.job()))
        rows = [*job["train"], *job["config"]["corpus"]]
        users_own = sys.modules.get("harness")
        try:
            self._loaded._learn(job)
        finally:
            sys.modules.pop("harness", None)
            sys.modules.update({"harness": users_own} if users_own else {})
        held = getattr(self._loaded._harness, "__dict__", {}).values()
        built = [each for each in held if type(each).__module__.startswith(kit.__name__)]
        self._unchanging = {id(each): each for each in (self._loaded._client, *rows, *built)}
        return {}

    def _run(self, example: dict[str, Any]) -> object:
        """On a copy, so that one example leaves nothing for the next. Rows and the kit's objects are shared."""
        return copy.deepcopy(self._loaded, dict(self._unchanging))._run({"example": example})

    async def _step(self, work: Callable[[], object], seed: int, limits: Limits, host: Host) -> Outcome:
        ours, theirs = socket.socketpair()
        generators = Generators(seed, self._program.source)
        with ours, Line(ours) as line, closing(generators):
            step = _Step(theirs, generators)
            threading.Thread(target=step.take, args=(work,), name="harness", daemon=True).start()
            return await Conversation(line, limits, host, lambda: None, generators.seconds_waited).hold()


class _ThisProcess:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits

    @asynccontextmanager
    async def learn(self, program: Program, host: Host) -> AsyncIterator[Learned]:
        harness = _Harness(program, self._limits)
        await harness.learn(host)
        yield harness


@asynccontextmanager
async def in_this_process(limits: Limits) -> AsyncIterator[Sandbox]:
    yield _ThisProcess(limits)
