"""A sandbox in which an evaluation gets the answers that `load` and `predict` would give."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from momha.deploy.contents import Bundle, Essentials
from momha.deploy.engine import fail_if_unanswered
from momha.sandbox.outcome import Host, Learned, Outcome, Program, Sandbox, replaying


@dataclass(frozen=True)
class AsShipped:
    sandbox: Sandbox
    bundle: Bundle[Essentials]

    @asynccontextmanager
    async def learn(self, program: Program, host: Host) -> AsyncIterator[Learned]:
        """Start the export's own program, with what it learned. Of `program`, only the seed counts."""
        own = replace(self.bundle.program, seed=program.seed)
        async with self.sandbox.learn(own, replaying(self.bundle.learning, host)) as harness:
            yield _Reported(harness.learning, harness)


@dataclass
class _Reported:
    learning: Outcome
    harness: Learned

    async def run(self, example: dict[str, Any], seed: int, host: Host) -> Outcome:
        outcome = await self.harness.run(example, seed, host)
        fail_if_unanswered(outcome)
        return outcome
