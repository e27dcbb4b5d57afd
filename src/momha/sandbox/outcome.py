"""What goes into the sandbox, and what comes out."""

import json
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from pydantic import BaseModel

from momha.models.calls import Reply, Request

Chat = Callable[[Request], Awaitable[Reply]]


@dataclass(frozen=True)
class Program:
    source: str
    config: dict[str, Any]
    train: list[dict[str, Any]]
    seed: int = 0

    def job(self) -> dict[str, Any]:
        return {"source": self.source, "config": self.config, "train": self.train, "seed": self.seed}


class Failure(BaseModel):
    kind: str
    message: str


class Call(BaseModel):
    request: Request
    reply: Reply


class Outcome(BaseModel):
    """All that one step of a harness did: `learn`, or `run` on one example."""

    result: dict[str, Any] | None = None
    failure: Failure | None = None
    calls: list[Call] = []
    notes: list[dict[str, Any]] = []
    printed: str = ""

    @property
    def tokens(self) -> int:
        return sum(call.reply.tokens for call in self.calls)


class WorkerLostError(Exception):
    """The process that holds what a harness learned is gone."""


class Learned(Protocol):
    """A harness after `learn`. If that failed, so does every example."""

    learning: Outcome

    async def run(self, example: dict[str, Any], seed: int, chat: Chat) -> Outcome: ...


class Sandbox(Protocol):
    def learn(self, program: Program, chat: Chat) -> AbstractAsyncContextManager[Learned]:
        """Start a harness and run its `learn`. On exit, every process of that harness is gone."""


def replaying(calls: Iterable[Call], otherwise: Chat) -> Chat:
    """Answers recorded requests with their recorded replies, each once and in order."""
    recorded: dict[str, deque[Reply]] = defaultdict(deque)
    for call in calls:
        recorded[json.dumps(call.request.as_json())].append(call.reply)

    async def chat(request: Request) -> Reply:
        replies = recorded[json.dumps(request.as_json())]
        return replies.popleft() if replies else await otherwise(request)

    return chat
