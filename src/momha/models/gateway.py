"""The only way to a model: cache, budget, retries and ledger."""

import asyncio
import math
import random
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from types import TracebackType
from typing import Self

from momha.base.errors import HarnessError, InputError, StoppedError
from momha.base.storage import digest
from momha.models import constraints
from momha.models.budget import Budget, Charge
from momha.models.cache import CallCache
from momha.models.calls import Message, RefusedError, Reply, Request, TransientError
from momha.models.config import MAIN, Model
from momha.models.prices import Price
from momha.models.providers import connect

_FIRST_WAIT = 0.5
_LONGEST_WAIT = 30.0
_LONGEST_RETRY_AFTER = 120.0


@dataclass(frozen=True)
class Caller:
    """Who asks. `sample` keeps apart repeats of one request at a temperature above 0."""

    purpose: str
    role: str = "target"
    trial: int = 0
    sample: str = ""


class Gateway:
    def __init__(self, models: Mapping[str, Model], budget: Budget, concurrency: int, cached: bool = True) -> None:
        self.budget = budget
        self._providers = {alias: connect(model) for alias, model in models.items()}
        self.models = {alias: provider.model for alias, provider in self._providers.items()}
        self._prices = {alias: Price(model) for alias, model in self.models.items()}
        for alias, price in self._prices.items():
            if budget.ceiling.usd < math.inf and not price.known:
                raise InputError(
                    f"A dollar budget needs the price of {models[alias].name}. Set its input and output prices."
                )
        self._cache = CallCache() if cached else None
        self._slots = asyncio.Semaphore(concurrency)
        self._in_flight: dict[str, asyncio.Task[Reply]] = {}
        self._quiet_until = 0.0
        self._closing = asyncio.Event()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        """Calls already sent are paid for, so store their replies, unless the user interrupted."""
        self._closing.set()
        if isinstance(error, asyncio.CancelledError):
            for task in self._in_flight.values():
                task.cancel()
        await self.settle()
        for provider in self._providers.values():
            await provider.close()
        if self._cache:
            self._cache.close()

    async def settle(self) -> None:
        """Wait until the ledger holds every call that has been started."""
        await asyncio.gather(*self._in_flight.values(), return_exceptions=True)

    def usd(self, request: Request, reply: Reply) -> float | None:
        price = self._prices[self._alias(request)]
        return price.usd(reply.input_tokens, reply.output_tokens, reply.cached_input_tokens)

    async def chat(self, request: Request, caller: Caller) -> Reply:
        try:
            return await self._conforming_reply(request, caller)
        except RefusedError as refusal:
            # If the plainest of requests gets through right now, the fault lies with this one.
            probe = Request(messages=[Message(role="user", content="Say OK.")], model=request.model, max_tokens=16)
            await self._fetch(probe, replace(caller, role="probe", trial=int(time.time())))
            raise HarnessError("request", str(refusal)) from None

    async def _conforming_reply(self, request: Request, caller: Caller) -> Reply:
        reply, met = constraints.tidy(request, await self._fetch(request, caller))
        if met or reply.truncated or reply.filtered:
            return reply
        # Some servers accept a constraint and ignore it. Ask once more, and count both calls.
        second, _ = constraints.tidy(request, await self._fetch(constraints.in_words(request, reply), caller))
        both = {
            "input_tokens": reply.input_tokens + second.input_tokens,
            "output_tokens": reply.output_tokens + second.output_tokens,
            "raw": f"{reply.raw or reply.text}\n[asked again]\n{second.raw or second.text}",
            "cached": reply.cached and second.cached,
        }
        return second.model_copy(update=both)

    def _alias(self, request: Request) -> str:
        for alias, model in self.models.items():
            if (request.model or MAIN) in (alias, model.name):
                return alias
        raise HarnessError("request", f"there is no model {request.model!r}; use one of {list(self.models)}")

    async def _fetch(self, request: Request, caller: Caller) -> Reply:
        alias = self._alias(request)
        cap = max(request.max_tokens or self.models[alias].reply_tokens or 0, constraints.fewest_tokens(request))
        request = request.model_copy(update={"model": None, "max_tokens": cap})
        sample = caller.sample if request.temperature else ""
        key = digest([self._providers[alias].identity, request.as_json(), caller.trial, sample])
        if self._cache and (stored := self._cache.get(key)):
            return stored.model_copy(update={"cached": True})
        if key in self._in_flight:
            return (await asyncio.shield(self._in_flight[key])).model_copy(update={"cached": True})
        # A task of its own, so that the reply is stored even if the example that asked has ended.
        task = self._in_flight[key] = asyncio.create_task(self._pay(alias, request, caller, key))
        task.add_done_callback(lambda _: self._forget(key))
        return await asyncio.shield(task)

    def _forget(self, key: str) -> None:
        with suppress(asyncio.CancelledError):
            self._in_flight.pop(key).exception()  # Marks it as seen, should nobody be waiting.

    async def _pay(self, alias: str, request: Request, caller: Caller, key: str) -> Reply:
        model, wait = self.models[alias], 0.0
        async with self._slots:
            for attempt in range(model.retries + 1):
                await self._pause(max(wait, self._quiet_until - time.monotonic()))
                try:
                    return await self._attempt(alias, request, caller, key)
                except TransientError as error:
                    last = error
                    wait = min(_FIRST_WAIT * 2**attempt, _LONGEST_WAIT) * random.uniform(0.5, 1)
                    if error.retry_after is not None:  # The server's word holds for every call.
                        self._quiet_until = time.monotonic() + min(error.retry_after, _LONGEST_RETRY_AFTER)
        raise StoppedError(f"{model.name} failed {model.retries + 1} times in a row: {last}")

    async def _attempt(self, alias: str, request: Request, caller: Caller, key: str) -> Reply:
        most_in, most_out = request.most_input_tokens(), request.max_tokens or 0
        most_usd = self._prices[alias].usd(most_in, most_out) if self.budget.ceiling.usd < math.inf else None
        async with self.budget.reserve(most_in + most_out, most_usd or 0):
            await self._pause(0)  # The run may have stopped during the wait for room in the budget.
            try:
                reply = await self._providers[alias].complete(request, seed=int(key[:7], 16))
            except TransientError as error:
                if error.billed:
                    self._charge(alias, caller, error.billed)
                raise
            try:
                if self._cache:
                    self._cache.put(key, reply)
            finally:
                self._charge(alias, caller, reply)
        return reply

    def _charge(self, alias: str, caller: Caller, reply: Reply) -> None:
        charge = Charge(
            role=caller.role,
            purpose=caller.purpose,
            model=self.models[alias].name,
            usd=self._prices[alias].usd(reply.input_tokens, reply.output_tokens, reply.cached_input_tokens),
            **reply.model_dump(include={"input_tokens", "output_tokens", "usage_estimated"}),
        )
        self.budget.ledger.record(charge)

    async def _pause(self, seconds: float) -> None:
        if seconds > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), seconds)
        if self._closing.is_set():
            raise StoppedError("The run is stopping.")
