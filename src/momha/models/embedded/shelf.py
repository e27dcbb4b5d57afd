"""The list of prompts whose state the server has saved to a file, from which any slot can start."""

from bisect import bisect_left
from itertools import count

Tokens = tuple[int, ...]
_MOST_BYTES, _MOST_STATES = 512 * 2**20, 64


def shared_length(one: Tokens, other: Tokens) -> int:
    return bisect_left(range(1, min(len(one), len(other)) + 1), True, key=lambda end: one[:end] != other[:end])


class Shelf:
    def __init__(self) -> None:
        self._states: dict[str, tuple[Tokens, int]] = {}  # By file name, the one unused for longest first.
        self._numbers = count()

    def closest(self, prompt: Tokens) -> tuple[str, int]:
        """A file, and how much of the prompt it holds. Of equals the shortest, which loads fastest."""
        found = ((shared_length(prompt, stored), -size, name) for name, (stored, size) in self._states.items())
        shared, _, name = max(found, default=(0, 0, ""))
        return name, shared

    def lend(self, name: str) -> str:
        self._states[name] = self._states.pop(name)
        return name

    def forget(self, name: str) -> None:
        self._states.pop(name, None)

    def new_name(self) -> str:
        return f"state-{next(self._numbers)}"

    def add(self, name: str, prompt: Tokens, size: int) -> list[str]:
        """Returns the files for which there is no more room."""
        self._states[name], dropped = (prompt, size), []
        while len(self._states) > 1 and (
            len(self._states) > _MOST_STATES or sum(size for _, size in self._states.values()) > _MOST_BYTES
        ):
            dropped.append(next(iter(self._states)))
            del self._states[dropped[-1]]
        return dropped
