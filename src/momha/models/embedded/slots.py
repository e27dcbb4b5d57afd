"""When the server takes each waiting request, and in which slot, so that no prompt prefix is read twice."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from momha.models.embedded.shelf import Shelf, Tokens, shared_length

SLOTS = 16
_CONSIDERED = 2 * SLOTS  # Of the waiting requests, the oldest.
_WORTH_LOADING, _WORTH_SAVING = 12, 48  # Tokens.


@dataclass(eq=False)
class Turn:
    prompt: Tokens
    tokens: int  # The most of the shared context that it takes.
    slot: int = 0
    empties: list[int] = field(default_factory=list)  # Idle slots, whose room it needs.
    loads: str | None = None  # A state on the shelf, to start from.
    saves: bool = False  # It must put its state on the shelf, and then call `Slots.saved`.
    begun: asyncio.Event = field(default_factory=asyncio.Event)


class Slots:
    def __init__(self, context: int, shelf: Shelf) -> None:
        self._context, self._shelf = context, shelf
        self._idle: dict[int, Tokens] = dict.fromkeys(range(SLOTS), ())  # Each one's last prompt, the oldest first.
        self._room_held = dict.fromkeys(range(SLOTS), 0)
        self._running: list[Turn] = []
        self._waiting: list[Turn] = []

    @asynccontextmanager
    async def turn(self, prompt: Tokens, reply_tokens: int, alone: bool = False) -> AsyncIterator[Turn]:
        room = len(prompt) + reply_tokens
        turn = Turn(prompt, max(room, self._context * alone))
        self._waiting.append(turn)
        try:
            self._admit()
            await turn.begun.wait()
            yield turn
        finally:
            if turn.begun.is_set():
                self._running.remove(turn)
                self._idle[turn.slot], self._room_held[turn.slot] = prompt, room
            else:
                self._waiting.remove(turn)
            self._admit()

    def saved(self, turn: Turn) -> None:
        turn.saves = False
        self._admit()

    def _admit(self) -> None:
        for turn in self._waiting[:_CONSIDERED]:
            free = self._context - sum(other.tokens for other in self._running)
            if not self._idle or (self._running and turn.tokens > free):
                return
            slot = max(self._idle, key=lambda each: shared_length(turn.prompt, self._idle[each]))
            known = shared_length(turn.prompt, self._idle[slot])
            name, stored = self._shelf.closest(turn.prompt, longest=free)
            loads = shared_length(turn.prompt, stored) - known >= _WORTH_LOADING
            known = shared_length(turn.prompt, stored) if loads else known
            being_read = (other.prompt for other in self._running if other.saves)
            if any(shared_length(turn.prompt, prompt) - known >= _WORTH_LOADING for prompt in being_read):
                continue
            turn.slot, turn.saves = slot, len(turn.prompt) - known >= _WORTH_SAVING
            if loads:
                turn.loads, turn.tokens = self._shelf.lend(name), max(turn.tokens, len(stored))
            self._begin(turn, free)

    def _begin(self, turn: Turn, free: int) -> None:
        del self._idle[turn.slot]
        spare = free - turn.tokens - sum(self._room_held[slot] for slot in self._idle)
        for slot in [slot for slot in self._idle if self._room_held[slot]]:
            if spare < 0:
                spare += self._room_held[slot]
                self._idle[slot], self._room_held[slot] = (), 0
                turn.empties.append(slot)
        self._waiting.remove(turn)
        self._running.append(turn)
        turn.begun.set()
