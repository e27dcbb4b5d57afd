"""Running a harness on threads of this process, through the same wire as a confined one."""

import copy
import json
import random
import socket
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from importlib import import_module
from typing import Any

from momha import kit
from momha.sandbox.conversation import Conversation
from momha.sandbox.limits import Limits
from momha.sandbox.line import Line
from momha.sandbox.outcome import Host, Learned, Outcome, Program, Sandbox
from momha.sandbox.worker.channel import Channel
from momha.sandbox.worker.harness import LoadedHarness, _cause, _describe

_STEP: ContextVar["_Step"] = ContextVar("step")
_GENERATORS_IN_USE = threading.Lock()


class _Step(Channel):
    """One thread's end of the wire. While its harness computes, the global random generators are its own."""

    def __init__(self, end: socket.socket, seed: int, source: str) -> None:
        super().__init__(end.fileno())
        self._end = end
        self._generators: list[tuple[Callable[[], Any], Callable[[Any], object]]] = []
        self._states: list[Any] = []
        if "random" in source:
            self._generators.append((random.getstate, random.setstate))
            self._states.append(random.Random(seed).getstate())
        if "random" in source and "numpy" in source:
            module = import_module("numpy.random")
            self._generators.append((module.get_state, module.set_state))
            self._states.append(module.RandomState(seed).get_state())

    def take(self, work: Callable[[], object]) -> None:
        _STEP.set(self)
        with self._end, suppress(OSError):
            try:
                with self._computing():
                    result = work()
                self.send("done", result=result)
            except BaseException as error:  # noqa: BLE001 - sys.exit() and the like are the harness's failures too
                self.send("failed", cause=_cause(error), message=_describe(error))

    def receive(self) -> Any:
        self._hand_back()
        try:
            with self._end.makefile("rb") as lines:
                if not (line := lines.readline()):
                    raise SystemExit  # The host is done with this example.
                return json.loads(line)
        finally:
            self._borrow()

    @contextmanager
    def _computing(self) -> Iterator[None]:
        self._borrow()
        try:
            yield
        finally:
            self._hand_back()

    def _borrow(self) -> None:
        if self._generators:
            _GENERATORS_IN_USE.acquire()
            self._swap()

    def _hand_back(self) -> None:
        if self._generators:
            self._swap()
            _GENERATORS_IN_USE.release()

    def _swap(self) -> None:
        for at, (read, write) in enumerate(self._generators):
            wanted, self._states[at] = self._states[at], read()
            write(wanted)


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
        with ours, Line(ours) as line:
            step = _Step(theirs, seed, self._program.source)
            threading.Thread(target=step.take, args=(work,), name="harness", daemon=True).start()
            return await Conversation(line, limits, host, lambda: None).hold()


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
