"""When the server takes each waiting request, and in which slot, so that no prompt prefix is read twice."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from momha.models.embedded.shelf import Shelf, Tokens, shared_length

MOST_SLOTS = 16
_CONSIDERED = 2 * MOST_SLOTS  # Of the waiting requests, the oldest.
_WORTH_LOADING, _WORTH_SAVING = 12, 48  # Tokens.


@dataclass(frozen=True)
class Layout:
    """Each slot has a context of its own: in a shared one, long prompts took 1.8 times as long."""

    slots: int
    tokens: int

    @classmethod
    def holding(cls, tokens: int, context: int) -> "Layout":
        """As many slots as fit into twice the context."""
        slots = MOST_SLOTS
        while slots > 2 and 2 * context // slots < tokens:
            slots //= 2
        return cls(slots, 2 * context // slots)


@dataclass(eq=False)
class Turn:
    prompt: Tokens
    alone: bool
    slot: int = 0
    loads: str | None = None  # A state on the shelf, to start from.
    saves: bool = False  # It must put its state on the shelf, and then call `Slots.saved`.
    begun: asyncio.Event = field(default_factory=asyncio.Event)


class Slots:
    def __init__(self, count: int) -> None:
        self.shelf = Shelf()
        self._idle: dict[int, Tokens] = dict.fromkeys(range(count), ())  # Each one's last prompt.
        self._running: list[Turn] = []
        self._waiting: list[Turn] = []

    @asynccontextmanager
    async def turn(self, prompt: Tokens, alone: bool) -> AsyncIterator[Turn]:
        self._waiting.append(turn := Turn(prompt, alone))
        try:
            self._admit()
            await turn.begun.wait()
            yield turn
        finally:
            if turn.begun.is_set():
                self._running.remove(turn)
                self._idle[turn.slot] = prompt
            else:
                self._waiting.remove(turn)
            self._admit()

    def saved(self, turn: Turn) -> None:
        turn.saves = False
        self._admit()

    def _beside_the_running(self) -> list[int]:
        """The server batches only neighbouring slots, and a reply written apart costs more than most prefixes."""
        busy = {turn.slot for turn in self._running}
        neighbours = {slot: len(busy & {slot - 1, slot + 1}) for slot in sorted(self._idle)}
        most = max(neighbours.values())
        return [slot for slot, count in neighbours.items() if count == most]

    def _admit(self) -> None:
        for turn in self._waiting[:_CONSIDERED]:
            if not self._idle or any(turn.alone or other.alone for other in self._running):
                return
            places = self._beside_the_running()
            slot = max(places, key=lambda each: shared_length(turn.prompt, self._idle[each]))
            known = shared_length(turn.prompt, self._idle[slot])
            name, on_shelf = self.shelf.closest(turn.prompt)
            if loads := on_shelf - known >= _WORTH_LOADING:
                known, slot = on_shelf, places[0]
            being_read = (other.prompt for other in self._running if other.saves)
            if any(shared_length(turn.prompt, prompt) - known >= _WORTH_LOADING for prompt in being_read):
                continue
            turn.slot, turn.saves = slot, len(turn.prompt) - known >= _WORTH_SAVING
            turn.loads = self.shelf.lend(name) if loads else None
            del self._idle[turn.slot]
            self._waiting.remove(turn)
            self._running.append(turn)
            turn.begun.set()
