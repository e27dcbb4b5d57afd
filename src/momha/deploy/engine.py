"""A shipped harness on one event loop: it learns once, and again from the record if its process is killed."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from dataclasses import dataclass
from typing import Any, Self

from momha.base.errors import HarnessError, StoppedError
from momha.deploy.contents import Bundle, Essentials
from momha.evaluation.grading import Grader, Workshop
from momha.evaluation.runner import example_seed, host_for
from momha.models.budget import Spend
from momha.models.gateway import Gateway
from momha.sandbox.limits import Limits
from momha.sandbox.outcome import Failure, Learned, Outcome, Sandbox, WorkerLostError, replaying
from momha.tasks.task import TaskInfo

OpenSandbox = Callable[[Limits], AbstractAsyncContextManager[Sandbox]]
FILTERED = Failure(kind="filtered", message="The provider's content filter withheld the reply.")
REFUSED = "refused"  # The kind of failure for which the provider is to blame, as when a quota has run out.
_ATTEMPTS = 2


@dataclass(frozen=True)
class _Worker:
    harness: Learned
    grader: Grader
    held: AsyncExitStack


class Engine:
    """Nothing starts before `async with`."""

    def __init__(
        self,
        bundle: Bundle[Essentials],
        task: TaskInfo,
        open_gateway: Callable[[], Gateway],
        open_sandbox: OpenSandbox,
        concurrency: int,
    ) -> None:
        self.bundle, self.task, self.learning, self.concurrency = bundle, task, bundle.learning, concurrency
        self._open_gateway, self._open_sandbox = open_gateway, open_sandbox
        self._slots = asyncio.Semaphore(concurrency)
        self._held = AsyncExitStack()
        self._closed = False

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as held:
            self.gateway = await held.enter_async_context(self._open_gateway())
            self._worker = asyncio.create_task(self._start())
            held.push_async_callback(self._stop)
            await self._worker
            self._held = held.pop_all()
        return self

    async def __aexit__(self, *ending: Any) -> None:
        await self._held.__aexit__(*ending)

    @property
    def spent(self) -> Spend:
        return self.gateway.budget.ledger.spent if hasattr(self, "gateway") else Spend()

    @property
    def endpoints(self) -> list[str]:
        return [model.where for model in self.gateway.models.values()]

    async def run(self, inputs: dict[str, Any]) -> Outcome:
        seed = example_seed(self.bundle.manifest.seed, inputs)
        async with self._slots:
            for _ in range(_ATTEMPTS):
                if self._closed:
                    raise StoppedError("The harness was closed before this example was done.")
                if self._worker.done() and self._worker.exception():
                    self._worker = asyncio.create_task(self._start())
                current = self._worker
                # Shielded: others wait for the same start.
                worker = current.result() if current.done() else await asyncio.shield(current)
                host = host_for(self.gateway, worker.grader.tools_for(inputs), "run", seed)
                try:
                    return self._as_reported(await worker.harness.run(inputs, seed, host))
                except (WorkerLostError, FileNotFoundError):  # Systems clear old temporary folders.
                    if self._worker is current and not self._closed:
                        self._worker = asyncio.create_task(self._start(after=worker))
                except OSError as error:
                    raise StoppedError(f"This machine failed: {error}.") from error
        raise StoppedError("The harness's process keeps being killed. Is the machine short of memory?")

    def _as_reported(self, outcome: Outcome) -> Outcome:
        fail_if_unanswered(outcome)
        if failure := outcome.failure:  # It goes to a server's clients, and into files that are passed on.
            for model in self.gateway.models.values():
                failure.message = failure.message.replace(f" at {model.base_url}", "")
        return outcome

    async def _start(self, after: _Worker | None = None) -> _Worker:
        if after:
            await after.held.aclose()
        manifest, program = self.bundle.manifest, self.bundle.program
        try:
            async with AsyncExitStack() as held:
                sandbox = await held.enter_async_context(self._open_sandbox(manifest.limits))
                grader = Grader(self.task, Workshop(await held.enter_async_context(AsyncExitStack())))
                live = grader.for_learning(
                    host_for(self.gateway, grader.tools_for({}), "learn", manifest.seed), program
                )
                harness = await held.enter_async_context(sandbox.learn(program, replaying(self.learning, live)))
                if failure := harness.learning.failure:
                    raise HarnessError(failure.kind, failure.message)
                self.learning = harness.learning
                return _Worker(harness, grader, held.pop_all())
        except (OSError, WorkerLostError) as error:
            raise StoppedError(f"The harness's process did not start: {error!r}.") from error

    async def _stop(self) -> None:
        self._closed = True
        self._worker.cancel()
        await asyncio.wait([self._worker])
        with suppress(asyncio.CancelledError):
            if not self._worker.exception():
                await self._worker.result().held.aclose()


def is_mostly_failed(failed: int, rows: int) -> bool:
    return 2 * failed > rows


def fail_if_unanswered(outcome: Outcome) -> None:
    """Fail an example whose reply was withheld or refused: what a harness makes of that, such as a fallback label, is
    no answer. Not if the harness got another reply, and made a prediction of it.
    """
    filtered = [call.reply.filtered for call in outcome.calls]
    if any(filtered) and (filtered[-1] or (outcome.result or {}).get("prediction") in (None, "")):
        outcome.failure = FILTERED.model_copy()
    elif not (outcome.failure or outcome.calls) and any(note.get("failed_call") == REFUSED for note in outcome.notes):
        outcome.failure = Failure(kind=REFUSED, message="The provider refused the request.")


def result_of(outcome: Outcome) -> dict[str, Any]:
    """For one of many examples, whose failure must not lose the others."""
    return {"prediction": None, "error": outcome.failure.message} if outcome.failure else outcome.result or {}
