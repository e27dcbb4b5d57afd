"""Lending the process's global random generators to one unconfined example at a time."""

import random
import threading
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any, ClassVar


class Generators:
    """One example's states of those that its harness may use."""

    _turns = threading.Condition()
    _holder: ClassVar["Generators | None"] = None

    def __init__(self, seed: int, source: str) -> None:
        self._access: list[tuple[Callable[[], Any], Callable[[Any], object]]] = []
        self._states: list[Any] = []
        self._waited = 0.0
        self._waiting_since: float | None = None
        if "random" in source:
            self._access.append((random.getstate, random.setstate))
            self._states.append(random.Random(seed).getstate())
        if "random" in source and "numpy" in source:
            module = import_module("numpy.random")
            self._access.append((module.get_state, module.set_state))
            self._states.append(module.RandomState(seed).get_state())

    def borrow(self) -> None:
        with self._turns:
            self._waiting_since = time.monotonic()
            self._turns.wait_for(lambda: not (self._access and Generators._holder))
            self._waited, self._waiting_since = self.seconds_waited(), None
            if self._access:
                Generators._holder = self
                self._swap()

    def hand_back(self) -> None:
        with self._turns:
            if Generators._holder is self:
                self._swap()
                Generators._holder = None
                self._turns.notify_all()

    def close(self) -> None:
        """The host takes them back, since a thread that loops never would."""
        with self._turns:
            self.hand_back()
            self._access = []

    def seconds_waited(self) -> float:
        with self._turns:
            return self._waited + (0 if self._waiting_since is None else time.monotonic() - self._waiting_since)

    def _swap(self) -> None:
        for at, (read, write) in enumerate(self._access):
            wanted, self._states[at] = self._states[at], read()
            write(wanted)
