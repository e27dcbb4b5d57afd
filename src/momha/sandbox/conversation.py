"""The host's side of one step: it answers the harness's calls, records them and keeps the limits."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from momha.base.concurrency import gather
from momha.base.files import digest
from momha.base.validation import explain
from momha.errors import HarnessError
from momha.models.calls import Request
from momha.sandbox import wire
from momha.sandbox.protocol import Call, Failure, Host, Limits, Outcome, ToolUse, kept_vector
from momha.sandbox.wire import Line

Watch = Callable[[], None]  # Raises HarnessError if the process uses too much of something.

_TICK = 0.25
_IDLE_ASK_BYTES = 64
_REPLY_FIELDS = {"text", "truncated", "confidence", "tool_calls", "output_tokens"}
# Real text has fewer bytes a token than this, so a prompt refused by it was surely over the limit.
_MOST_BYTES_A_TOKEN = 8


def seconds_queued(pid: int | None) -> float:
    """Return how long a process or thread has waited for a core; 0 where the system does not tell."""
    try:
        return int(Path(f"/proc/{pid}/schedstat").read_text().split()[1]) / 1e9
    except OSError:
        return 0


class Conversation:
    """The exchange with a worker during `learn` or one example.

    `queued` tells how many seconds the process has waited for a core; they are not its own time.
    """

    def __init__(
        self, line: Line, limits: Limits, host: Host, watch: Watch, queued: Callable[[], float] = lambda: 0
    ) -> None:
        self._queued = queued
        self._line, self._limits, self._host, self._watch = line, limits, host, watch
        self._outcome = Outcome()
        self._printed: list[str] = []
        self._seconds = self._watched_at = 0.0
        self._asked = self._tokens = self._output_bytes = 0

    async def hold(self) -> Outcome:
        """Answer the worker until the job that was sent has ended."""
        try:
            self._outcome.result = await self._until_done()
        except HarnessError as error:
            self._outcome.failure = Failure(kind=error.kind, message=str(error))
        self._outcome.printed = "".join(self._printed)
        return self._outcome

    async def _until_done(self) -> dict[str, Any]:
        while True:
            line = await self._listen()
            said = wire.decode(line)
            if isinstance(said, wire.Ask | wire.Embed):
                counted = self._asked + self._tokens
                answer = self._answer(said.requests) if isinstance(said, wire.Ask) else self._embed(said.texts)
                self._line.send(await answer)
                if counted == self._asked + self._tokens:  # Or no limit would end a flood of empty requests.
                    self._count_output(_IDLE_ASK_BYTES)
                continue
            self._count_output(len(line))
            if isinstance(said, wire.Use):
                self._line.send(await self._use(said))
            elif isinstance(said, wire.Note):
                self._outcome.notes.append(said.facts)
            elif isinstance(said, wire.Print):
                self._printed.append(said.text)
            elif isinstance(said, wire.Done):
                return said.result
            elif isinstance(said, wire.Failed):
                raise HarnessError(said.cause, said.message)
            else:
                raise HarnessError("crash", "the harness sent a message out of turn")

    def _count_output(self, size: int) -> None:
        self._output_bytes += size
        if self._output_bytes > self._limits.output_kb * 1024:
            raise HarnessError(
                "output", f"prints, notes, tool arguments and result are over {self._limits.output_kb} kB"
            )

    async def _listen(self) -> bytes:
        while True:
            left = self._limits.seconds - self._seconds
            if left <= 0 and (left := left + self._queued()) <= 0:
                raise HarnessError("timeout", f"the harness ran for over {self._limits.seconds:g} s")
            if self._seconds - self._watched_at >= _TICK:
                self._watched_at = self._seconds
                self._watch()
            began = time.monotonic()
            line = await self._line.receive(min(left, _TICK))
            # A longer wait means that the host was held up, which is not the harness's doing.
            self._seconds += min(time.monotonic() - began, _TICK)
            if line is not None:
                return line

    async def _answer(self, asked: list[Any]) -> dict[str, Any]:
        self._asked += len(asked)
        if self._asked > self._limits.calls:
            raise HarnessError("calls", f"the harness made over {self._limits.calls} model calls")
        try:
            requests = [self._capped(Request.model_validate(request)) for request in asked]
        except ValidationError as error:
            return {"kind": "request", "error": explain(error, Request)}
        self._check_tokens(sum(request.prompt_bytes() for request in requests) // _MOST_BYTES_A_TOKEN)
        results = [await self._call(requests[0])] if len(requests) == 1 else await gather(map(self._call, requests))
        calls = [result for result in results if isinstance(result, Call)]
        self._outcome.calls += calls
        self._tokens += sum(call.reply.tokens for call in calls)
        self._check_tokens(0)
        for result in results:
            if isinstance(result, HarnessError):
                return {"kind": result.kind, "error": str(result)}
        return {"replies": [call.reply.model_dump(include=_REPLY_FIELDS) for call in calls]}

    async def _embed(self, texts: list[str]) -> dict[str, Any]:
        self._check_tokens(sum(len(text.encode()) + _MOST_BYTES_A_TOKEN for text in texts) // _MOST_BYTES_A_TOKEN)
        try:
            found = await self._host.embed(texts)
        except HarnessError as error:
            size = sum(len(text.encode(errors="replace")) for text in texts)
            self._outcome.notes.append({"failed_call": error.kind, "request_bytes": size})
            return {"kind": error.kind, "error": str(error)}
        outcome = self._outcome
        self._tokens += found.tokens
        outcome.embedded_tokens += found.tokens
        outcome.embedded_usd = (
            None if found.usd is None or outcome.embedded_usd is None else outcome.embedded_usd + found.usd
        )
        outcome.vectors |= zip(map(digest, texts), map(kept_vector, found.vectors), strict=True)
        self._check_tokens(0)
        return {"vectors": found.vectors}

    async def _use(self, asked: wire.Use) -> dict[str, Any]:
        if len(self._outcome.tool_uses) >= self._limits.calls:
            raise HarnessError("calls", f"the harness used tools over {self._limits.calls} times")
        self._outcome.tool_uses.append(use := ToolUse(name=asked.name, arguments=asked.arguments))
        try:
            own = self._host.train_tools if asked.train_row is not None else None
            result = await (own(asked.train_row or 0) if own else self._host.tool)(asked.name, asked.arguments)
        except HarnessError as error:
            use.error = str(error)
            return {"kind": error.kind, "error": use.error}
        use.result = result
        return {"result": result}

    async def _call(self, request: Request) -> Call | HarnessError:
        try:
            return Call(request=request, reply=await self._host.chat(request))
        except HarnessError as error:  # The harness may catch it, and the trace must still tell.
            self._outcome.notes.append({"failed_call": error.kind, "request_bytes": request.prompt_bytes()})
            return error

    def _capped(self, request: Request) -> Request:
        if (request.max_tokens or 0) > self._limits.tokens:
            return request.model_copy(update={"max_tokens": self._limits.tokens})
        return request

    def _check_tokens(self, coming: int) -> None:
        if self._tokens + coming > self._limits.tokens:
            raise HarnessError("tokens", f"the harness needed over {self._limits.tokens} tokens")
