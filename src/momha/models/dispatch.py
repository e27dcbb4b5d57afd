"""Sending a paid call of any kind: its turn, its retries, the budget and the ledger."""

import asyncio
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from momha.base.errors import HarnessError, InputError, StoppedError
from momha.models.calls import RefusedError, ServerFailedError, TransientError, Usage
from momha.models.paid_calls import Answer, PaidCall
from momha.models.throttle import Throttle, backoff

_FIRST_WAIT = 0.5
_PATIENCE = 5  # Times its usual attempts, for a call that is turned away while others get through.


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
    def __init__(self, concurrency: int, cached: bool = True, shipped: bool = False) -> None:
        """Only a `shipped` harness is told of a server's failure: anywhere else that would become a score."""
        self._cached, self._shipped = cached, shipped
        self._waiters: Counter[object] = Counter()
        self._slots = asyncio.Semaphore(concurrency)
        self._started: set[asyncio.Task[Usage]] = set()
        self._concurrency = concurrency
        self._lanes: dict[tuple[str, str | None], _Lane] = {}
        self._closed = False

    def start(
        self, call: PaidCall[Answer], keys: Collection[str], in_flight: dict[str, asyncio.Task[Answer]]
    ) -> asyncio.Task[Answer]:
        """A task of its own, so that the answer is stored even if the example that asked has ended.

        Until it is done, `in_flight` lists it under each of `keys`, for others who want the same.
        """

        def unlist(task: asyncio.Task[Answer]) -> None:
            for key in keys:
                if in_flight.get(key) is task:
                    del in_flight[key]

        async def pay(stop: asyncio.Future[Exception]) -> Answer:
            try:
                return await self._pay(call, lane, stop)
            finally:
                unlist(task)  # At once, or a newcomer could join a call that has been dropped.

        def forget(task: asyncio.Task[Answer]) -> None:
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
    def wanting(self, tasks: Collection[asyncio.Task[Answer]]) -> Iterator[None]:
        """With no cache to keep its answer, a call is not sent, or sent again, once all who wanted it have left."""
        self._waiters.update(task for task in tasks if not task.done())
        try:
            yield
        finally:
            self._waiters.subtract(task for task in tasks if not task.done())

    async def answer(self, task: asyncio.Task[Answer]) -> Answer:
        with self.wanting([task]):
            return await asyncio.shield(task)

    async def ask(self, call: PaidCall[Answer]) -> Answer:
        """Send a call that nobody else can join."""
        return await self.answer(self.start(call, (), {}))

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

    async def _pay(self, call: PaidCall[Answer], lane: _Lane, stop: asyncio.Future[Exception]) -> Answer:
        async with self._slots:
            try:
                return await self._with_owner(call, lane, stop)
            except (StoppedError, InputError, OSError) as error:
                if not isinstance(error, RefusedError) and not stop.done():  # The others would meet the same.
                    lane.halt(error)
                raise

    async def _with_owner(self, call: PaidCall[Answer], lane: _Lane, stop: asyncio.Future[Exception]) -> Answer:
        """The harness gets a refusal only if the plainest call gets through, and its own is then refused again."""
        doubtful = (RefusedError, ServerFailedError) if self._shipped else (RefusedError,)
        try:
            return await self._persist(call, lane, stop)
        except doubtful as error:
            refusal = error
        # A probe that outwaited an outage would lay the blame on an innocent request.
        await self._persist(call.probe(), lane, stop, once=self._shipped)
        try:
            return await self._persist(call, lane, stop, once=isinstance(refusal, ServerFailedError))
        except doubtful:
            if stop.done():  # The error may be another call's.
                raise
            is_own = isinstance(refusal, RefusedError) and refusal.blames_request
            raise HarnessError("request" if is_own else "refused", str(refusal)) from None

    async def _persist(
        self, call: PaidCall[Answer], lane: _Lane, stop: asyncio.Future[Exception], once: bool = False
    ) -> Answer:
        """With `once`, only a rate limit is waited out."""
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
                is_last = is_failure and once
                if is_last or max(failures, throttle.pauses) > retries or attempts >= _PATIENCE * (retries + 1):
                    times, kind = max(attempts, throttle.pauses), ServerFailedError if is_failure else StoppedError
                    raise kind(f"{call.model.name} failed {times} times in a row: {error}") from None
                wait = max(backoff(_FIRST_WAIT, failures - 1), error.retry_after or 0)
            await asyncio.wait([stop], timeout=wait)

    async def _in_turn(self, call: PaidCall[Answer], throttle: Throttle, stop: asyncio.Future[Exception]) -> Answer:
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

    async def _attempt(self, call: PaidCall[Answer], stop: asyncio.Future[Exception]) -> Answer:
        most_in, most_out = call.most_input_tokens, call.most_output_tokens
        most_usd = call.price.most_usd(most_in, most_out) if call.budget.limits_usd else 0
        if stop.done():
            raise stop.result()
        async with call.budget.reserve(most_in + most_out, most_usd):
            if stop.done():  # During the wait for room in the budget.
                raise stop.result()
            if not self._cached and self._waiters.get(asyncio.current_task()) == 0:
                raise asyncio.CancelledError
            try:
                answer = await call.send()
            except TransientError as error:
                if error.billed:
                    call.budget.record(call.charge(error.billed))
                elif error.maybe_billed:
                    call.budget.keep_back(most_in + most_out, most_usd)
                raise
            try:
                call.store(answer)
            finally:
                call.budget.record(call.charge(answer))
        return answer
