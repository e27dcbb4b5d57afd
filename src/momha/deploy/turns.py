"""Letting unconfined examples take turns, each with its own values in the places that threads would share."""

import ctypes
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

_GENERATORS_TURN = threading.Lock()  # The random generators are the whole process's, and so is their turn.


@dataclass(frozen=True)
class Place:
    """Something that all threads see, such as a module's variables or a random generator."""

    read: Callable[[], Any]
    write: Callable[[Any], object]


def lock_for(source: str) -> threading.Lock:
    """The lock that the examples of this harness take turns with."""
    return _GENERATORS_TURN if "random" in source else threading.Lock()


class Turns:
    """One example's turns. It has one while its harness computes, and none while it waits for a reply."""

    def __init__(self, lock: threading.Lock, seed: int, source: str) -> None:
        self._lock, self._guard = lock, threading.Lock()
        self._set_aside: dict[object, tuple[Place, Any]] = {}  # In a turn, the process's values; else the example's.
        self._thread: int | None = None  # Set in a turn.
        self._closed = False
        self._waited = 0.0
        self._waiting_since: float | None = None
        if "random" in source:
            self._set_aside[random] = Place(random.getstate, random.setstate), random.Random(seed).getstate()
        if "random" in source and "numpy" in source:
            module = import_module("numpy.random")
            self._set_aside[module] = Place(module.get_state, module.set_state), module.RandomState(seed).get_state()

    def begin(self) -> None:
        """Wait for a turn. The thread ends instead if the host is done with its example."""
        self._waiting_since = time.monotonic()
        self._lock.acquire()
        with self._guard:
            self._waited, self._waiting_since = self._seconds_waited(), None
            if self._closed:
                self._lock.release()
                raise SystemExit
            self._thread = threading.get_ident()
            self._swap()

    def end(self) -> None:
        with self._guard:
            self._end()

    def keep_own(self, key: object, place: Place) -> None:
        """From now on, what this example puts in `place` holds only in its own turns. Call it in a turn."""
        with self._guard:
            if self._closed:
                raise SystemExit
            if key not in self._set_aside:
                self._set_aside[key] = place, place.read()

    def close(self) -> None:
        """For the host. A harness that is still computing has run out of time, and is stopped."""
        with self._guard:
            self._closed = True
            if self._thread:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self._thread), ctypes.py_object(SystemExit))
            self._end()

    def seconds_waited(self) -> float:
        with self._guard:
            return self._seconds_waited()

    def _seconds_waited(self) -> float:
        return self._waited + (0 if self._waiting_since is None else time.monotonic() - self._waiting_since)

    def _end(self) -> None:
        if self._thread:
            self._thread = None
            self._swap()
            self._lock.release()

    def _swap(self) -> None:
        for key, (place, value) in list(self._set_aside.items()):
            self._set_aside[key] = place, place.read()
            place.write(value)
