"""The host's end of the wire. asyncio's streams would cost more than all the rest of an example."""

import asyncio
import json
import socket
from collections.abc import Iterator
from typing import Any, Self

from momha.base.errors import HarnessError
from momha.sandbox import wire
from momha.sandbox.outcome import WorkerLostError

_START_SECONDS = 60
_CHUNK = 2**16


class Line:
    """One connection to one worker process. It reads no further ahead than one whole message and a chunk."""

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
        self._put(json.dumps(message).encode() + b"\n")

    def stream(self, parts: Iterator[bytes]) -> None:
        """Send a long first message. Each part is taken only once the worker has room for it."""
        self._coming = parts
        self._put(next(parts))

    async def receive(self, seconds: float) -> bytes | None:
        """The next message, or None if it has not come in that time."""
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
        """The process's own word for its id, sent before the harness runs."""
        try:
            said = wire.decode(await self.receive(_START_SECONDS) or b"")
        except HarnessError:
            raise WorkerLostError from None
        if not isinstance(said, wire.Started):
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
        if self._searched > wire.LONGEST_LINE:
            raise HarnessError("output", f"one message is over {wire.LONGEST_LINE // 2**20} MB")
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
        if self._ended or b"\n" in chunk or len(self._heard) > wire.LONGEST_LINE:
            self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _pause(self) -> None:
        if self._reading:
            self._reading = False
            self._loop.remove_reader(self._descriptor)

    def _write(self) -> bool:
        """Whether nothing is left to send."""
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
