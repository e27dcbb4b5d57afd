"""What runs on each node, and what passes between it and the driver.

A node has the usual sandbox and local models, and never calls the driver: each order returns the step's outcome, or
what the harness asks for next. Orders are pickled. A harness still speaks only JSON, to its node.
"""

import asyncio
import pickle
import re
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, Literal

from momha.base.files import digest
from momha.errors import HarnessError, InputError, MomhaError
from momha.models.calls import TransientError
from momha.models.config import Model
from momha.models.providers import ChatModel, EmbeddingModel, connect
from momha.sandbox.host import open_sandbox
from momha.sandbox.protocol import Host, Learned, Limits, Outcome, Program, Sandbox, WorkerLostError
from momha.sandbox.setup import import_path

_NO_MATTER = {"pip", "setuptools", "uv", "wheel", "momha"}  # Installers, and what is compared by its source.
_MOST_NAMED = 10


@dataclass(frozen=True)
class Ask:
    """One use of a harness's `client`."""

    what: Literal["chat", "embed", "tool"]
    arguments: tuple[Any, ...]
    train_row: int | None = None
    astray: bool = False  # The record lacks it, and holds uses of tools that the step has not come to.

    def key(self) -> str:
        """Return the hash by which a record finds it."""
        arguments = self.arguments[0].as_json() if self.what == "chat" else self.arguments
        return digest([self.what, arguments, self.train_row])

    async def put_to(self, host: Host) -> Any:
        """Return the host's answer. Only the harness's own faults go to the node; any other is raised on the driver."""
        for_train = self.train_row is not None and host.train_tools and host.train_tools(self.train_row)
        try:
            return await (for_train or getattr(host, self.what))(*self.arguments)
        except HarnessError as error:
            return Raised.of(error)


# All that a step has been answered. Unlike an Outcome, it holds refusals, and exists before the step has ended.
Record = list[tuple[Ask, Any]]
Turn = Outcome | list[Ask]


class Actor:
    """Carries out the driver's orders on one node.

    The driver numbers sandboxes, steps and models. A harness has the number of its `learn`.
    """

    def __init__(self) -> None:
        self._sandboxes: dict[int, Sandbox] = {}
        self._harnesses: dict[int, Learned] = {}
        self._models: dict[int, ChatModel | EmbeddingModel] = {}
        self._steps: dict[int, _Step] = {}
        self._held: dict[int, AsyncExitStack] = {}
        self._ended_early: set[int] = set()  # Ray may let the order to end overtake the one to begin.

    async def obey(self, order: bytes) -> bytes:
        """Carry out an order, which is the name of a method and its arguments."""
        name, arguments = unpack(order)
        try:
            return pack(await getattr(self, f"_{name}")(*arguments))
        except (MomhaError, TransientError, WorkerLostError) as error:
            return pack(Raised.of(error))

    async def _packages(self) -> dict[str, str]:
        return installed_packages()

    async def _open(self, number: int, limits: Limits, hidden: list[Path]) -> None:
        self._sandboxes[number] = await self._hold(number).enter_async_context(open_sandbox(limits, hidden))

    async def _learn(self, number: int, record: Record, sandbox: int, program: Program) -> Turn:
        async def learn(host: Host) -> Outcome:
            harness = await self._hold(number).enter_async_context(self._sandboxes[sandbox].learn(program, host))
            self._harnesses[number] = harness
            return harness.learning

        return await self._begin(number, record, learn)

    async def _run(self, number: int, record: Record, harness: int, example: dict[str, Any], seed: int) -> Turn:
        return await self._begin(number, record, lambda host: self._harnesses[harness].run(example, seed, host))

    async def _begin(self, number: int, record: Record, work: Callable[[Host], Coroutine[Any, Any, Outcome]]) -> Turn:
        if number in self._ended_early:
            return []
        self._steps[number] = _Step(record, work)
        return await self._answer(number, [])

    async def _answer(self, number: int, answers: list[Any]) -> Turn:
        if not (step := self._steps.get(number)):  # It has been ended, so nobody waits.
            return []
        try:
            return await step.turn(answers)
        finally:
            if step.task.done():
                self._steps.pop(number, None)

    async def _load(self, number: int, model: Model, identity: object) -> None:
        loaded = await asyncio.to_thread(connect, model)
        self._hold(number).push_async_callback(loaded.close)
        if loaded.identity != identity:
            raise InputError("Its weights differ from the driver's.")
        self._models[number] = loaded

    async def _infer(self, number: int, method: str, arguments: tuple[Any, ...]) -> Any:
        return await getattr(self._models[number], method)(*arguments)

    async def _ping(self) -> None:
        """Do nothing: only a node that is still there answers."""

    async def _end(self, number: int) -> None:
        if step := self._steps.pop(number, None):
            step.task.cancel()
            await asyncio.gather(step.task, return_exceptions=True)
        elif number not in self._held:
            self._ended_early.add(number)
        self._harnesses.pop(number, None)
        if held := self._held.pop(number, None):
            await held.aclose()

    async def _close(self) -> None:
        for number in sorted({*self._steps, *self._held}, reverse=True):
            await self._end(number)

    def _hold(self, number: int) -> AsyncExitStack:
        return self._held.setdefault(number, AsyncExitStack())


@dataclass(frozen=True)
class Raised:
    """An exception as data. Pickle cannot rebuild those that have arguments of their own."""

    kind: type[Exception]
    arguments: tuple[Any, ...]
    fields: dict[str, Any]

    @staticmethod
    def of(error: Exception) -> "Raised":
        """Return an exception as data."""
        return Raised(type(error), error.args, vars(error))


def unwrapped(answer: Any) -> Any:
    """Return an answer, or raise it if it is an exception."""
    if not isinstance(answer, Raised):
        return answer
    error = answer.kind.__new__(answer.kind, *answer.arguments)
    vars(error).update(answer.fields)
    raise error


def pack(value: object) -> bytes:
    """Return a value as bytes.

    Ray passes those on untouched, which is quicker than its own encoding and takes any text.
    """
    return pickle.dumps(value)


def unpack(packed: bytes) -> Any:
    """Return the value that `pack` was given."""
    return pickle.loads(packed)


def asking(record: Record, ask_driver: Callable[[Ask], Awaitable[Any]]) -> Host:
    """Return a node's host.

    It answers from the record, each entry once and in order, and asks the driver for the rest.
    """
    recorded: dict[str, deque[Any]] = defaultdict(deque)
    for ask, answer in record:
        recorded[ask.key()].append(answer)
    tool_uses = [recorded[ask.key()] for ask, _ in record if ask.what == "tool"]

    async def use(what: Literal["chat", "embed", "tool"], train_row: int | None, *arguments: Any) -> Any:
        ask = Ask(what, arguments, train_row)
        earlier = recorded.get(ask.key()) if recorded else None
        return unwrapped(earlier.popleft() if earlier else await ask_driver(replace(ask, astray=any(tool_uses))))

    chat, embed, tool = partial(use, "chat", None), partial(use, "embed", None), partial(use, "tool", None)
    return Host(chat, embed, tool, lambda row: partial(use, "tool", row))


def installed_packages() -> dict[str, str]:
    """Return the versions of the packages that a harness can import, by name."""
    found: dict[str, str] = {}
    for about in (each.metadata for each in distributions(path=import_path())):
        if "Name" in about:  # An upgrade that was cut short leaves an empty folder.
            found.setdefault(re.sub(r"[-_.]+", "-", about["Name"]).lower(), about["Version"])
    return found


def require_same(own: dict[str, str], theirs: dict[str, str], address: str) -> None:
    """Refuse a node that lacks a package of the driver's, which would look like a harness's fault. It may have more."""
    lacking = [
        f"{name} {version} (it has {theirs.get(name, 'none')})"
        for name, version in sorted(own.items())
        if name not in _NO_MATTER and theirs.get(name) != version
    ]
    if lacking:
        named = ", ".join(lacking[:_MOST_NAMED])
        if len(lacking) > _MOST_NAMED:
            named += f" and {len(lacking) - _MOST_NAMED} more"
        raise InputError(f"The node {address} lacks the driver's {named}. Install the same on both.")


class _Step:
    """`learn`, or one example. It waits while the driver works out what it asked for."""

    def __init__(self, record: Record, work: Callable[[Host], Coroutine[Any, Any, Outcome]]) -> None:
        self._asked: list[tuple[Ask, asyncio.Future[Any]]] = []
        self._wakes = asyncio.Event()
        self.task = asyncio.create_task(work(asking(record, self._ask)))
        self.task.add_done_callback(lambda _: self._wakes.set())

    def _ask(self, ask: Ask) -> asyncio.Future[Any]:
        self._asked.append((ask, answer := asyncio.get_running_loop().create_future()))
        self._wakes.set()
        return answer

    async def turn(self, answers: list[Any]) -> Turn:
        for answer in answers:
            self._asked.pop(0)[1].set_result(answer)
        if not self._asked:
            self._wakes.clear()
            await self._wakes.wait()
        if self.task.cancelled():
            return []
        return self.task.result() if self.task.done() else [ask for ask, _ in self._asked]
