"""What passes between the driver and a node. Neither end is a harness: that still speaks only JSON, to its node."""

import pickle
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from momha.base.errors import HarnessError
from momha.base.storage import digest
from momha.sandbox.outcome import Host


@dataclass(frozen=True)
class Raised:
    """An exception as data. Pickle cannot rebuild those that have arguments of their own."""

    kind: type[Exception]
    arguments: tuple[Any, ...]
    fields: dict[str, Any]

    @staticmethod
    def of(error: Exception) -> "Raised":
        return Raised(type(error), error.args, vars(error))


def unwrapped(answer: Any) -> Any:
    if not isinstance(answer, Raised):
        return answer
    error = answer.kind.__new__(answer.kind, *answer.arguments)
    vars(error).update(answer.fields)
    raise error


def pack(value: object) -> bytes:
    """Ray passes bytes on untouched, which is quicker than its own encoding and takes any text."""
    return pickle.dumps(value)


def unpack(packed: bytes) -> Any:
    return pickle.loads(packed)


@dataclass(frozen=True)
class Ask:
    """One use of a harness's `client`."""

    what: Literal["chat", "embed", "tool"]
    arguments: tuple[Any, ...]
    train_row: int | None = None
    astray: bool = False  # The record lacks it, and holds uses of tools that the step has not come to.

    def key(self) -> str:
        arguments = self.arguments[0].as_json() if self.what == "chat" else self.arguments
        return digest([self.what, arguments, self.train_row])

    async def put_to(self, host: Host) -> Any:
        """Only the harness's own faults go to the node. Any other is raised here on the driver, as itself."""
        for_train = self.train_row is not None and host.train_tools and host.train_tools(self.train_row)
        try:
            return await (for_train or getattr(host, self.what))(*self.arguments)
        except HarnessError as error:
            return Raised.of(error)


# All that a step has been answered. Unlike an Outcome, it holds refusals, and exists before the step has ended.
Record = list[tuple[Ask, Any]]


def asking(record: Record, ask_driver: Callable[[Ask], Awaitable[Any]]) -> Host:
    """A node's host: it answers from the record, each entry once and in order, and asks the driver for the rest."""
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
