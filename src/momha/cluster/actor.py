"""What runs on each node: the usual sandbox and embedded models, at the driver's orders.

A node never calls the driver. Each order returns the step's outcome, or what the harness asks for next.
"""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from momha.base.errors import InputError, MomhaError
from momha.cluster import packages
from momha.cluster.messages import Ask, Raised, Record, asking, pack, unpack
from momha.models.calls import Embedder, Provider, TransientError
from momha.models.config import Model
from momha.models.providers import connect_for_task
from momha.sandbox.host import open_sandbox
from momha.sandbox.limits import Limits
from momha.sandbox.outcome import Host, Learned, Outcome, Program, Sandbox, WorkerLostError

Turn = Outcome | list[Ask]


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


class Actor:
    """The driver numbers sandboxes, steps and models. A harness has the number of its `learn`."""

    def __init__(self) -> None:
        self._sandboxes: dict[int, Sandbox] = {}
        self._harnesses: dict[int, Learned] = {}
        self._models: dict[int, Provider | Embedder] = {}
        self._steps: dict[int, _Step] = {}
        self._held: dict[int, AsyncExitStack] = {}
        self._ended_early: set[int] = set()  # Ray may let the order to end overtake the one to begin.

    async def obey(self, order: bytes) -> bytes:
        name, arguments = unpack(order)
        try:
            return pack(await getattr(self, f"_{name}")(*arguments))
        except (MomhaError, TransientError, WorkerLostError) as error:
            return pack(Raised.of(error))

    async def _packages(self) -> dict[str, str]:
        return packages.installed()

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
        loaded = await asyncio.to_thread(connect_for_task, model)
        self._hold(number).push_async_callback(loaded.close)
        if loaded.identity != identity:
            raise InputError("Its weights differ from the driver's.")
        self._models[number] = loaded

    async def _infer(self, number: int, method: str, arguments: tuple[Any, ...]) -> Any:
        return await getattr(self._models[number], method)(*arguments)

    async def _ping(self) -> None:
        """Only a node that is still there answers."""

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
