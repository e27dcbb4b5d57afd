"""Keeping unconfined examples independent, as a fork of the learned harness would.

They take turns to compute. In its turn, each has its own values in all the places that threads would share.
"""

import copy
import ctypes
import enum
import gc
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any

from momha.errors import InputError

_GENERATORS_TURN = threading.Lock()  # The random generators are the whole process's, and so is their turn.


@dataclass(frozen=True)
class _Place:
    """Something that all threads see, such as a module's variables or a random generator."""

    read: Callable[[], Any]
    write: Callable[[Any], object]


class Turns:
    """One example's turns. It has one while its harness computes, and none while it waits for a reply."""

    def __init__(self, lock: threading.Lock, seed: int, source: str) -> None:
        self._lock, self._guard = lock, threading.Lock()
        self._set_aside: dict[object, tuple[_Place, Any]] = {}  # In a turn, the process's values; else the example's.
        self._thread: int | None = None  # Set in a turn.
        self._closed = False
        self._waited = 0.0
        self._waiting_since: float | None = None
        if "random" in source:
            self._set_aside[random] = _Place(random.getstate, random.setstate), random.Random(seed).getstate()
        if "random" in source and "numpy" in source:
            module = import_module("numpy.random")
            self._set_aside[module] = _Place(module.get_state, module.set_state), module.RandomState(seed).get_state()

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
        """End the turn, if this example has one."""
        with self._guard:
            self._end()

    def keep_own(self, key: object, place: _Place) -> None:
        """Make what this example puts in `place` hold only in its own turns. Call it in a turn."""
        with self._guard:
            if self._closed:
                raise SystemExit
            if key not in self._set_aside:
                self._set_aside[key] = place, place.read()

    def close(self) -> None:
        """End the example, from the host. A harness that is still computing has run out of time, and is stopped."""
        with self._guard:
            self._closed = True
            if self._thread:
                stop_thread(self._thread)
            self._end()

    def seconds_waited(self) -> float:
        """Return how long this example has waited for its turns."""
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


class LearnedState:
    """What a harness holds after `learn`, from which each example gets a copy.

    `shared` objects are never copied. Neither are the kit's, which do not change once they are built: `kit` tells them
    by their module's name.
    """

    def __init__(
        self, harness: object, module: ModuleType, shared: Iterable[object], kit: Callable[[str], bool]
    ) -> None:
        self._is_of_kit = kit
        self._places = [_attributes_of(module), *_class_places(harness, module), *_function_places(module)]
        self._harness, self._values = harness, [place.read() for place in self._places]
        self._shared = {id(each): each for each in shared}
        for held in (getattr(harness, "__dict__", {}), *self._values):
            for value in held.values() if isinstance(held, dict) else [held]:
                self._share_unless_copied(value)

    def copy_for(self, turns: Turns) -> Any:
        """Return the harness for the example whose turn it is. In its turns, the module and its classes are its own."""
        harness, values = copy.deepcopy((self._harness, self._values), dict(self._shared))
        for place, value in zip(self._places, values, strict=True):
            turns.keep_own(id(place), place)
            place.write(value)
        _EXAMPLES_TURNS.set(turns)
        return harness

    def _share_unless_copied(self, value: object) -> None:
        try:
            if not self._is_of_kit(type(value).__module__):
                copy.deepcopy(value, dict(self._shared))
                return
        except TypeError:
            if isinstance(value, Iterator):
                raise InputError(
                    f"This harness keeps a {type(value).__name__}, of which each example cannot have its own. "
                    "It answers as it was scored only when it is confined."
                ) from None
        self._shared[id(value)] = value


def shared(value: Any) -> Any:
    """Return a row or a document that undoes each example's changes to it. There are too many to copy."""
    if isinstance(value, dict):
        return _Dict({name: shared(member) for name, member in value.items()})
    return _List(map(shared, value)) if isinstance(value, list) else value


def lock_for(source: str) -> threading.Lock:
    """Return the lock that the examples of this harness take turns with."""
    return _GENERATORS_TURN if "random" in source else threading.Lock()


def stop_thread(thread: int | None) -> None:
    """Raise SystemExit in a thread, as soon as it runs Python code."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread or 0), ctypes.py_object(SystemExit))


def _for_this_example(change: Callable[..., Any]) -> Callable[..., Any]:
    def changing(held: "_Dict | _List", /, *arguments: Any, **named: Any) -> Any:
        if turns := _EXAMPLES_TURNS.get():
            turns.keep_own(id(held), _Place(held.copy, held.fill))
        return change(held, *arguments, **named)

    return changing


class _Dict(dict[str, Any]):
    __slots__ = ()

    def __deepcopy__(self, memo: dict[int, Any]) -> dict[str, Any]:
        return copy.deepcopy(self.copy(), memo)

    def fill(self, values: dict[str, Any]) -> None:
        dict.clear(self)
        dict.update(self, values)


class _List(list[Any]):
    __slots__ = ()

    def __deepcopy__(self, memo: dict[int, Any]) -> list[Any]:
        return copy.deepcopy(self.copy(), memo)

    def fill(self, values: list[Any]) -> None:
        list.__setitem__(self, slice(None), values)


def _attributes_of(owner: ModuleType | type) -> _Place:
    def read() -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(owner).items()
            if not name.startswith("__") and not hasattr(type(value), "__get__")
        }

    def write(values: dict[str, Any]) -> None:
        for name in read().keys() - values.keys():
            delattr(owner, name)
        for name, value in values.items():
            if name not in vars(owner) or vars(owner)[name] is not value:
                setattr(owner, name, value)

    return _Place(read, write)


def _class_places(harness: object, module: ModuleType) -> Iterator[_Place]:
    classes = {each for each in (*type(harness).__mro__, *vars(module).values()) if isinstance(each, type)}
    for each in classes:
        if each.__module__ == module.__name__ and not issubclass(each, enum.Enum):
            yield _attributes_of(each)


def _function_places(module: ModuleType) -> Iterator[_Place]:
    """Yield the defaults and enclosed variables of all the module's functions, also of those that `learn` made."""
    places: dict[tuple[int, str], tuple[object, str]] = {}
    for function in gc.get_referrers(vars(module)):
        if isinstance(function, FunctionType) and function.__globals__ is vars(module):
            holders = [(function, "__defaults__"), (function, "__kwdefaults__")]
            for holder, name in (*holders, *((cell, "cell_contents") for cell in function.__closure__ or ())):
                with suppress(ValueError):  # A cell that is empty.
                    if getattr(holder, name) is not None or name == "cell_contents":
                        places[id(holder), name] = holder, name
    for holder, name in places.values():
        yield _Place(partial(getattr, holder, name), partial(setattr, holder, name))


_EXAMPLES_TURNS: ContextVar[Turns | None] = ContextVar("turns", default=None)  # None in `learn`, whose changes last.
for _kind, _changes in (
    (_Dict, "__setitem__ __delitem__ __ior__ clear pop popitem setdefault update"),
    (_List, "__setitem__ __delitem__ __iadd__ __imul__ append clear extend insert pop remove reverse sort"),
):
    for _name in _changes.split():
        setattr(_kind, _name, _for_this_example(getattr(_kind, _name)))
