"""What has been spent, and the limit that no call may pass."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Protocol

from pydantic import BaseModel, Field

from momha.base.errors import BudgetError

BUDGET_OPTIONS = ("max_tokens", "max_cost", "max_time")


class Spend(BaseModel):
    """Paid calls. `usd` is None once any of them had no known price."""

    calls: int = 0
    tokens: int = 0
    usd: float | None = 0.0
    priced_usd: float = Field(default=0.0, exclude=True, repr=False)  # The known part, which a budget counts.

    def add(self, charge: "Charge") -> None:
        priced = self.priced_usd + (charge.usd or 0)
        vars(self).update(  # Three totals a call, and pydantic is slow to assign.
            calls=self.calls + charge.calls,
            tokens=self.tokens + charge.input_tokens + charge.output_tokens,
            priced_usd=priced,
            usd=None if self.usd is None or charge.usd is None else priced,
        )

    def in_words(self) -> str:
        dollars = "price unknown" if self.usd is None else f"${self.usd:.{4 if 0 < self.usd < 1 else 2}f}"
        return f"{self.calls:,} calls, {self.tokens:,} tokens, {dollars}"


class Charge(BaseModel):
    """One paid call, or all of those in one round of an outside program."""

    role: str
    purpose: str
    model: str
    input_tokens: int
    output_tokens: int
    usage_estimated: bool
    usd: float | None
    calls: int = 1


class Ledger(Protocol):
    spent: Spend
    by_role: dict[str, Spend]
    by_purpose: dict[str, Spend]

    def make_room(self, charges: int) -> None: ...

    def record(self, charge: Charge) -> None: ...


class MemoryLedger:
    def __init__(self) -> None:
        self.spent = Spend()
        self.by_role: dict[str, Spend] = {}
        self.by_purpose: dict[str, Spend] = {}

    def make_room(self, charges: int) -> None:
        """Raises OSError if this many more might not be kept."""

    def record(self, charge: Charge) -> None:
        self.spent.add(charge)
        for totals, key in ((self.by_role, charge.role), (self.by_purpose, charge.purpose)):
            if key not in totals:
                totals[key] = Spend()
            totals[key].add(charge)


@dataclass(frozen=True)
class Ceiling:
    """The totals that the ledger may reach, and the `time.monotonic()` after which no call starts."""

    tokens: float = math.inf
    usd: float = math.inf
    deadline: float = math.inf


class Budget:
    def __init__(self, ledger: Ledger, ceiling: Ceiling) -> None:
        self.ledger = ledger
        self.ceiling = ceiling
        self._in_flight = 0
        self._held_tokens, self._held_usd = 0, 0.0
        self._lost_tokens, self._lost_usd = 0, 0.0
        self._released = asyncio.Event()

    @asynccontextmanager
    async def reserve(self, tokens: int, usd: float) -> AsyncIterator[None]:
        """Hold a call's worst case. Calls in flight mostly cost less than they hold, so wait for them."""
        while exceeded := self._exceeded(tokens, usd):
            if not self._in_flight:
                why = " Part of it is kept back for calls whose replies were lost." * bool(self._lost_tokens)
                raise BudgetError(f"The {exceeded} budget does not cover the next model call.{why}")
            self._released.clear()
            await self._released.wait()
        self.ledger.make_room(self._in_flight + 1)
        self._hold(1, tokens, usd)
        try:
            yield
        finally:
            self._hold(-1, -tokens, -usd)
            self._released.set()

    def keep_back(self, tokens: int, usd: float) -> None:
        """For a call whose reply was lost: it may have been billed, and the ledger cannot know."""
        self._lost_tokens += tokens
        self._lost_usd += usd

    @property
    def lost_share(self) -> float:
        """How much of the ceiling is kept back in that way."""
        lost = (self._lost_tokens, self.ceiling.tokens), (self._lost_usd, self.ceiling.usd)
        return max(kept / max(most, kept) if kept else 0 for kept, most in lost)

    def _hold(self, calls: int, tokens: int, usd: float) -> None:
        self._in_flight += calls
        self._held_tokens += tokens
        self._held_usd = self._held_usd + usd if self._in_flight else 0.0  # No rounding error builds up.

    def _exceeded(self, tokens: int, usd: float) -> str | None:
        spent = self.ledger.spent
        if spent.tokens + self._lost_tokens + self._held_tokens + tokens > self.ceiling.tokens:
            return "token"
        if spent.priced_usd + self._lost_usd + self._held_usd + usd > self.ceiling.usd:
            return "dollar"
        return "time" if time.monotonic() > self.ceiling.deadline else None
