"""A loaded harness, for blocking and for async code."""

import asyncio
import warnings
from collections.abc import Iterable
from typing import Any, Generic, Self

from momha.base.errors import HarnessError, InputError
from momha.base.tasking import gather
from momha.deploy.contents import Described
from momha.deploy.engine import Engine, result_of
from momha.deploy.resident import Resident
from momha.deploy.supplying import Example, inputs_of
from momha.deploy.verdicts import worse_on
from momha.models.budget import Spend
from momha.sandbox.outcome import Outcome


class ShippedHarness(Resident, Generic[Described]):
    """Safe to call from several threads and loops. Its processes end with `close()`, a `with` block, or the program."""

    def __init__(self, manifest: Described, engine: Engine) -> None:
        self.manifest, self._engine = manifest, engine
        self.verdict, self.verdict_note = manifest.verdict, manifest.verdict_note
        if worse_on(self.verdict):
            warnings.warn(f"This harness tested worse than its baseline. {self.verdict_note}", stacklevel=4)
        self._open(lambda held: held.enter_async_context(engine))

    @property
    def spent(self) -> Spend:
        return self._engine.spent

    @property
    def learning(self) -> Outcome:
        return self._engine.learning

    def run(self, example: Example) -> dict[str, Any]:
        """The harness's result, with its `prediction`. A task with one input also takes the bare text."""
        return _only_result(self._outcomes([example]))

    __call__ = run

    def run_many(self, examples: Iterable[Example]) -> list[dict[str, Any]]:
        """Where one example fails, its result has an `error` and None as its prediction."""
        return list(map(result_of, self._outcomes(examples)))

    async def arun(self, example: Example) -> dict[str, Any]:
        return _only_result(await self._awaited_outcomes([example]))

    async def arun_many(self, examples: Iterable[Example]) -> list[dict[str, Any]]:
        return list(map(result_of, await self._awaited_outcomes(examples)))

    async def aclose(self) -> None:
        await asyncio.to_thread(self.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _outcomes(self, examples: Iterable[Example]) -> list[Outcome]:
        return self._background.run(_run_all(self._engine, self._accepted(examples)))

    async def _awaited_outcomes(self, examples: Iterable[Example]) -> list[Outcome]:
        return await self._background.arun(_run_all(self._engine, self._accepted(examples)))

    def _accepted(self, examples: Iterable[Example]) -> list[Example]:
        if not self._finalizer.alive:
            raise InputError("This harness has been closed. Load it again.")
        if isinstance(examples, str | dict):
            raise InputError("Give a list of examples, or use run for one.")
        return list(examples)


async def _run_all(engine: Engine, examples: list[Example]) -> list[Outcome]:
    """All are checked before any is paid for. Prompts are dropped as they come, as a batch may be large."""
    waiting = enumerate([inputs_of(example, engine.task) for example in examples])
    outcomes: dict[int, Outcome] = {}

    async def work() -> None:
        for at, inputs in waiting:
            outcome = await engine.run(inputs)
            outcomes[at] = Outcome(result=outcome.result, failure=outcome.failure)

    await gather(work() for _ in range(min(engine.concurrency, len(examples))))
    return [outcomes[at] for at in range(len(examples))]


def _only_result(outcomes: list[Outcome]) -> dict[str, Any]:
    if failure := outcomes[0].failure:
        raise HarnessError(failure.kind, failure.message)
    return result_of(outcomes[0])
