"""A task's time limit. It counts the harness and its commands, so that no provider or cache can change a score."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Clock:
    """It starts when the harness first calls a model or the shell."""

    def __init__(self, seconds: float | None) -> None:
        self._left = math.inf if seconds is None else seconds
        self._since: float | None = None
        self._waits = 0

    @property
    def left(self) -> float:
        return self._left - (0 if self._since is None else time.monotonic() - self._since)

    def run(self) -> None:
        if self._since is None and not self._waits:
            self._since = time.monotonic()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._left, self._since = self.left, None
        self._waits += 1
        try:
            yield
        finally:
            self._waits -= 1
            self.run()
