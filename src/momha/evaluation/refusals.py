"""Calls that the provider refused for no fault of the request, as under a quota. They say nothing of a harness."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

from momha.base.errors import HarnessError
from momha.sandbox.outcome import Host

MANY = 0.1


def are_many(some: int, of: int) -> bool:
    """Whether so many rows lack a fair score that the rest cannot stand for all."""
    return some > MANY * of


@dataclass
class Refusals:
    """Counts them outside the harness, which could hide one or make one up."""

    count: int = 0

    def watch(self, host: Host) -> Host:
        return replace(host, chat=self._counted(host.chat), embed=self._counted(host.embed))

    def _counted(self, ask: Callable[[Any], Awaitable[Any]]) -> Callable[[Any], Awaitable[Any]]:
        async def asking(request: Any) -> Any:
            try:
                return await ask(request)
            except HarnessError as error:
                self.count += error.kind == "refused"
                raise

        return asking
