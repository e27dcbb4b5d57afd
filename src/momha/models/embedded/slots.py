"""Which waiting request the server takes next, and in which slot: the one that leaves the least to read."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from os.path import commonprefix
from statistics import median_low

SLOTS = 8
_CONSIDERED = 32  # Of the waiting requests, the oldest.
_MOST_PASSED_OVER = 64
_LEAST_LIKENESS = 0.1
_WORTH_SHARING = 60  # Characters.


@dataclass(eq=False)
class Turn:
    prompt: str
    tokens: int  # The most of the shared context that it takes.
    reply_tokens: int
    slot: int = 0
    shares: bool = False  # It is alone, and must read its prompt, save the slot's state and call `Slots.shared`.
    borrows: bool = False  # It should first load the saved state into its slot.
    passed_over: int = 0
    begun: asyncio.Event = field(default_factory=asyncio.Event)


class Slots:
    def __init__(self, context: int) -> None:
        self._context = context
        self._held = dict.fromkeys(range(SLOTS), "")  # Each slot's last prompt, the oldest first.
        self._saved = ""  # The prompt whose state any slot can load.
        self._running: dict[int, Turn] = {}
        self._waiting: list[Turn] = []
        self._next: Turn | None = None  # Chosen, and waiting for others to end.

    @asynccontextmanager
    async def turn(self, prompt: str, tokens: int, reply_tokens: int) -> AsyncIterator[Turn]:
        turn = Turn(prompt, tokens, reply_tokens)
        self._waiting.append(turn)
        try:
            self._admit()
            await turn.begun.wait()
            yield turn
        finally:
            if turn.begun.is_set():
                del self._running[turn.slot]
            else:
                self._waiting.remove(turn)
                self._next = None
            self._admit()

    def shared(self, turn: Turn) -> None:
        turn.shares, self._saved = False, turn.prompt
        self._admit()

    def _admit(self) -> None:
        while self._waiting and len(self._running) < SLOTS and not any(t.shares for t in self._running.values()):
            taken = sum(other.tokens for other in self._running.values())
            if taken >= self._context:  # Choose later, among more.
                return
            free = [slot for slot in self._held if slot not in self._running]
            turn = self._next = self._next or self._choose(free)
            if self._running and (turn.shares or taken + turn.tokens > self._context):
                return
            turn.slot = self._slot_for(turn, free)
            gain = _common(turn.prompt, self._saved) - _common(turn.prompt, self._held.pop(turn.slot))
            turn.borrows = gain > _WORTH_SHARING
            for older in self._waiting[: self._waiting.index(turn)]:
                older.passed_over += 1
            self._waiting.remove(turn)
            self._running[turn.slot], self._held[turn.slot], self._next = turn, turn.prompt, None
            turn.begun.set()

    def _slot_for(self, turn: Turn, free: list[int]) -> int:
        """The closest, unless that would overwrite a prefix that others may want, for next to nothing."""
        closest = max(free, key=lambda slot: _common(turn.prompt, self._held[slot]))
        return closest if _common(turn.prompt, self._held[closest]) >= _LEAST_LIKENESS * len(turn.prompt) else free[0]

    def _choose(self, free: list[int]) -> Turn:
        waiting, held = self._waiting[:_CONSIDERED], {self._saved, *(self._held[slot] for slot in free)}
        overdue = waiting[0].passed_over >= _MOST_PASSED_OVER
        turn = waiting[0] if overdue else max(waiting, key=lambda t: max(_common(t.prompt, text) for text in held))
        others = [other for other in (*waiting, *self._running.values()) if other is not turn]
        if others and 2 * turn.tokens <= self._context:
            wanted = median_low(_common(turn.prompt, other.prompt) for other in others)
            in_slots = median_low(_common(turn.prompt, text) for text in self._held.values())
            there = max(in_slots, _common(turn.prompt, self._saved))
            # Sharing waits for the running replies to end, so longer replies need a longer prefix to pay.
            turn.shares = wanted - there > _WORTH_SHARING + turn.reply_tokens
        return turn


@lru_cache(maxsize=1024)
def _common(one: str, other: str) -> int:
    return len(commonprefix([one, other]))  # noqa: RUF071 (texts, not paths)
