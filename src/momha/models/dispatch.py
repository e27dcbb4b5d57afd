"""Sending a paid call of any kind: its turn, its retries, the budget and the ledger."""

import asyncio
import math
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from momha.base.errors import InputError, StoppedError
from momha.models.budget import Budget, Charge
from momha.models.calls import RefusedError, TransientError, Usage
from momha.models.config import Model
from momha.models.prices import Price
from momha.models.throttle import Throttle, backoff

_FIRST_WAIT = 0.5
_PATIENCE = 5  # Times its usual attempts, for a call that is turned away while others get through.

_Answer = TypeVar("_Answer", bound=Usage)


class ServerFailedError(StoppedError):
    """The server keeps failing on a call. It may be down, or fail only on this request."""


@dataclass(frozen=True)
class Caller:
    """Who asks. `sample` keeps apart repeats of one request at a temperature above 0."""

    purpose: str
    role: str = "target"
    trial: int = 0
    sample: str = ""


@dataclass(frozen=True)
class PaidCall(Generic[_Answer]):
    model: Model
    price: Price
    caller: Caller
    most_input_tokens: int
    most_output_tokens: int
    send: Callable[[], Awaitable[_Answer]]
    store: Callable[[_Answer], None]


class _Lane:
    """The calls to one model."""

    def __init__(self, concurrency: int) -> None:
        self.throttle = Throttle(concurrency)
        self.stop: asyncio.Future[Exception] = asyncio.Future()

    def halt(self, error: Exception) -> None:
        """End the calls that wait to be sent. Later ones try afresh, so that a served harness recovers."""
        self.stop.set_result(error)
        self.stop = asyncio.Future()


class Dispatcher:
    def __init__(self, budget: Budget, concurrency: int, cached: bool = True, shipped: bool = False) -> None:
        """Only a `shipped` harness may be blamed for a server's failure: anywhere else that would become a score."""
        self._budget, self._cached, self._shipped = budget, cached, shipped
        self._waiters: Counter[object] = Counter()
        self._slots = asyncio.Semaphore(concurrency)
        self._started: set[asyncio.Task[Usage]] = set()
        self._concurrency = concurrency
        self._lanes: dict[tuple[str, str | None], _Lane] = {}
        self._closed = False

    def start(
        self, call: PaidCall[_Answer], keys: Collection[str], in_flight: dict[str, asyncio.Task[_Answer]]
    ) -> asyncio.Task[_Answer]:
        """A task of its own, so that the answer is stored even if the example that asked has ended.

        Until it is done, `in_flight` lists it under each of `keys`, for others who want the same.
        """

        def unlist(task: asyncio.Task[_Answer]) -> None:
            for key in keys:
                if in_flight.get(key) is task:
                    del in_flight[key]

        async def pay(stop: asyncio.Future[Exception]) -> _Answer:
            try:
                return await self._pay(call, lane, stop)
            finally:
                unlist(task)  # At once, or a newcomer could join a call that has been dropped.

        def forget(task: asyncio.Task[_Answer]) -> None:
            self._started.remove(task)
            self._waiters.pop(task, None)
            unlist(task)
            with suppress(asyncio.CancelledError):
                task.exception()  # Marks it as seen, should nobody be waiting.

        if self._closed:
            raise StoppedError("The run is stopping.")
        endpoint = call.model.name, call.model.base_url
        lane = self._lanes[endpoint] = self._lanes.get(endpoint) or _Lane(self._concurrency)
        task = asyncio.create_task(pay(lane.stop))
        self._started.add(task)
        in_flight.update(dict.fromkeys(keys, task))
        task.add_done_callback(forget)
        return task

    @contextmanager
    def wanting(self, tasks: Collection[asyncio.Task[_Answer]]) -> Iterator[None]:
        """With no cache to keep its answer, a call is not sent, or sent again, once all who wanted it have left."""
        self._waiters.update(task for task in tasks if not task.done())
        try:
            yield
        finally:
            self._waiters.subtract(task for task in tasks if not task.done())

    async def answer(self, task: asyncio.Task[_Answer]) -> _Answer:
        with self.wanting([task]):
            return await asyncio.shield(task)

    async def settle(self) -> None:
        await asyncio.gather(*self._started, return_exceptions=True)

    async def close(self, cancel: bool) -> None:
        self._closed = True
        for lane in self._lanes.values():
            lane.halt(StoppedError("The run is stopping."))
        if cancel:
            for task in self._started:
                task.cancel()
        await self.settle()

    async def _pay(self, call: PaidCall[_Answer], lane: _Lane, stop: asyncio.Future[Exception]) -> _Answer:
        async with self._slots:
            try:
                return await self._persist(call, lane, stop)
            except (StoppedError, InputError) as error:
                if isinstance(error, ServerFailedError) and self._shipped and call.caller.role != "probe":
                    raise RefusedError(str(error)) from None  # A probe will tell whose fault it is.
                if not isinstance(error, RefusedError) and not stop.done():  # The others would meet the same.
                    lane.halt(error)
                raise

    async def _persist(self, call: PaidCall[_Answer], lane: _Lane, stop: asyncio.Future[Exception]) -> _Answer:
        throttle, retries = lane.throttle, call.model.retries
        attempts, failures, successes = 0, 0, throttle.successes
        while True:
            try:
                return await self._in_turn(call, throttle, stop)
            except TransientError as error:
                # An error status costs nothing, so it does not use up the retries while the server serves others.
                forgiven = error.status and retries and throttle.successes > successes
                attempts, failures, successes = attempts + 1, 1 if forgiven else failures + 1, throttle.successes
                is_failure = error.status != 429
                # A probe that outwaited an outage would lay the blame on an innocent request.
                is_last = is_failure and self._shipped and call.caller.role == "probe"
                if is_last or max(failures, throttle.pauses) > retries or attempts >= _PATIENCE * (retries + 1):
                    times, kind = max(attempts, throttle.pauses), ServerFailedError if is_failure else StoppedError
                    raise kind(f"{call.model.name} failed {times} times in a row: {error}") from None
                wait = max(backoff(_FIRST_WAIT, failures - 1), error.retry_after or 0)
            await asyncio.wait([stop], timeout=wait)

    async def _in_turn(self, call: PaidCall[_Answer], throttle: Throttle, stop: asyncio.Future[Exception]) -> _Answer:
        await throttle.enter(stop)
        try:
            answer = await self._attempt(call, stop)
            throttle.succeeded()
            return answer
        except TransientError as error:
            if error.status == 429:
                throttle.refused(error.retry_after)
            raise
        finally:
            throttle.leave()

    async def _attempt(self, call: PaidCall[_Answer], stop: asyncio.Future[Exception]) -> _Answer:
        most_in, most_out = call.most_input_tokens, call.most_output_tokens
        most_usd = call.price.most_usd(most_in, most_out) if self._budget.ceiling.usd < math.inf else 0
        if stop.done():
            raise stop.result()
        async with self._budget.reserve(most_in + most_out, most_usd):
            if stop.done():  # During the wait for room in the budget.
                raise stop.result()
            if not self._cached and self._waiters.get(asyncio.current_task()) == 0:
                raise asyncio.CancelledError
            try:
                answer = await call.send()
            except TransientError as error:
                if error.billed:
                    self._charge(call, error.billed)
                elif error.maybe_billed:
                    self._budget.keep_back(most_in + most_out, most_usd)
                raise
            try:
                call.store(answer)
            finally:
                self._charge(call, answer)
        return answer

    def _charge(self, call: PaidCall[_Answer], usage: Usage) -> None:
        charge = Charge(
            role=call.caller.role,
            purpose=call.caller.purpose,
            model=call.model.name,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            usage_estimated=usage.usage_estimated,
            usd=call.price.of(usage),
        )
        self._budget.ledger.record(charge)
