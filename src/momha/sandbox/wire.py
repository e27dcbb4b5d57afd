"""The host's end of the wire to a worker, and what a worker may say.

Every line is untrusted, so it is JSON of a fixed shape and bounded size.
"""

import asyncio
import json
import socket
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from momha.errors import HarnessError
from momha.sandbox.protocol import WorkerLostError

_START_SECONDS = 60
_CHUNK = 2**16
LONGEST_LINE = 16 * 2**20


class Line:
    """One connection to one worker process. It reads no further ahead than one whole message and a chunk.

    asyncio's streams would cost more than all the rest of an example.
    """

    def __init__(self, end: socket.socket) -> None:
        end.setblocking(False)
        self._end, self._descriptor, self._loop = end, end.fileno(), asyncio.get_running_loop()
        self._heard, self._unsent = bytearray(), bytearray()
        self._coming: Iterator[bytes] = iter(())
        self._searched = 0
        self._reading = self._ended = False
        self._waiter: asyncio.Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pause()
        if self._unsent:
            self._loop.remove_writer(self._descriptor)

    def send(self, message: dict[str, Any]) -> None:
        """Send a message, without waiting for the worker to take it."""
        self._put(json.dumps(message).encode() + b"\n")

    def stream(self, parts: Iterator[bytes]) -> None:
        """Send a long first message. Each part is taken only once the worker has room for it."""
        self._coming = parts
        self._put(next(parts))

    async def receive(self, seconds: float) -> bytes | None:
        """Return the next message, or None if it has not come in that time."""
        if (line := self._take()) is not None:
            return line
        if not self._reading:
            self._reading = True
            self._loop.add_reader(self._descriptor, self._read)
        self._waiter = self._loop.create_future()
        timer = self._loop.call_later(seconds, self._wake)
        try:
            await self._waiter
        finally:
            self._waiter = None
            timer.cancel()
        return self._take()

    async def started(self) -> int:
        """Return the id that the process gives for itself, before the harness runs."""
        try:
            said = decode(await self.receive(_START_SECONDS) or b"")
        except HarnessError:
            raise WorkerLostError from None
        if not isinstance(said, Started):
            raise WorkerLostError
        return said.pid

    def _put(self, data: bytes) -> None:
        was_idle = not self._unsent
        self._unsent += data
        if was_idle and not self._write():
            self._loop.add_writer(self._descriptor, self._write_more)

    def _take(self) -> bytes | None:
        if end := self._heard.find(b"\n", self._searched) + 1:
            line, self._searched = bytes(self._heard[:end]), 0
            del self._heard[:end]
            return line
        self._searched = len(self._heard)
        if self._searched > LONGEST_LINE:
            raise HarnessError("output", f"one message is over {LONGEST_LINE // 2**20} MB")
        if self._ended:
            raise HarnessError("crash", "the harness's process ended without a result")
        return None

    def _read(self) -> None:
        if self._waiter is None:
            self._pause()
            return
        try:
            chunk = self._end.recv(_CHUNK)
        except BlockingIOError:
            return
        except OSError:
            chunk = b""
        self._heard += chunk
        self._ended = not chunk
        if self._ended or b"\n" in chunk or len(self._heard) > LONGEST_LINE:
            self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _pause(self) -> None:
        if self._reading:
            self._reading = False
            self._loop.remove_reader(self._descriptor)

    def _write(self) -> bool:
        """Send what the socket takes, and return whether nothing is left."""
        try:
            del self._unsent[: self._end.send(self._unsent)]
        except BlockingIOError:
            return False
        except OSError:  # The process is gone, and reading will say so.
            self._unsent.clear()
            return True
        if not self._unsent:
            self._unsent += next(self._coming, b"")
        return not self._unsent

    def _write_more(self) -> None:
        if self._write():
            self._loop.remove_writer(self._descriptor)


class Started(BaseModel):
    """The process is confined, and about to run the harness."""

    kind: Literal["started"]
    pid: int = Field(gt=1, lt=2**31)


class Ask(BaseModel):
    """The harness calls the model."""

    kind: Literal["chat"]
    requests: list[Any]


class Embed(BaseModel):
    """The harness asks for vectors."""

    kind: Literal["embed"]
    texts: list[str]


class Use(BaseModel):
    """The harness uses a tool."""

    kind: Literal["tool"]
    name: str
    arguments: dict[str, Any]
    train_row: int | None = Field(default=None, ge=0)


class Note(BaseModel):
    """The harness writes facts into its trace."""

    kind: Literal["note"]
    facts: dict[str, Any]


class Print(BaseModel):
    """The harness printed something."""

    kind: Literal["print"]
    text: str


class Done(BaseModel):
    """The step ended with a result."""

    kind: Literal["done"]
    result: dict[str, Any]


class Failed(BaseModel):
    """The step ended without one."""

    kind: Literal["failed"]
    cause: Literal["exception", "memory", "interface", "request", "context", "refused", "tool", "absent", "unconfined"]
    message: str


Said = Started | Ask | Embed | Use | Note | Print | Done | Failed


def decode(line: bytes) -> Said:
    """Return the message on a line. Anything else is the harness's crash."""
    try:
        return _SAID.validate_json(line)
    except ValidationError:
        raise HarnessError("crash", "the harness sent something that is not a message") from None


_SAID: TypeAdapter[Said] = TypeAdapter(Annotated[Said, Field(discriminator="kind")])
