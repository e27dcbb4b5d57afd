"""What an unconfined harness holds after `learn`, and a copy of it for each example, as a fork would give."""

import copy
import enum
import gc
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from momha import kit
from momha.base.errors import InputError
from momha.deploy.shared_rows import EXAMPLES_TURNS
from momha.deploy.turns import Place, Turns


class LearnedState:
    """`shared` objects are never copied. Neither are the kit's, which do not change once they are built."""

    def __init__(self, harness: object, module: ModuleType, shared: Iterable[object]) -> None:
        self._places = [_attributes_of(module), *_class_places(harness, module), *_function_places(module)]
        self._harness, self._values = harness, [place.read() for place in self._places]
        self._shared = {id(each): each for each in shared}
        for held in (getattr(harness, "__dict__", {}), *self._values):
            for value in held.values() if isinstance(held, dict) else [held]:
                self._share_unless_copied(value)

    def copy_for(self, turns: Turns) -> Any:
        """The harness for one example, whose turn it is. Until that ends, the module and its classes are its own."""
        harness, values = copy.deepcopy((self._harness, self._values), dict(self._shared))
        for place, value in zip(self._places, values, strict=True):
            turns.keep_own(id(place), place)
            place.write(value)
        EXAMPLES_TURNS.set(turns)
        return harness

    def _share_unless_copied(self, value: object) -> None:
        try:
            if not type(value).__module__.startswith(kit.__name__):
                copy.deepcopy(value, dict(self._shared))
                return
        except TypeError:
            if isinstance(value, Iterator):
                raise InputError(
                    f"This harness keeps a {type(value).__name__}, of which each example cannot have its own. "
                    "It answers as it was scored only when it is confined."
                ) from None
        self._shared[id(value)] = value


def _attributes_of(owner: ModuleType | type) -> Place:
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

    return Place(read, write)


def _class_places(harness: object, module: ModuleType) -> Iterator[Place]:
    classes = {each for each in (*type(harness).__mro__, *vars(module).values()) if isinstance(each, type)}
    for each in classes:
        if each.__module__ == module.__name__ and not issubclass(each, enum.Enum):
            yield _attributes_of(each)


def _function_places(module: ModuleType) -> Iterator[Place]:
    """The defaults and enclosed variables of all the module's functions, also of those that `learn` made."""
    places: dict[tuple[int, str], tuple[object, str]] = {}
    for function in gc.get_referrers(vars(module)):
        if isinstance(function, FunctionType) and function.__globals__ is vars(module):
            holders = [(function, "__defaults__"), (function, "__kwdefaults__")]
            for holder, name in (*holders, *((cell, "cell_contents") for cell in function.__closure__ or ())):
                with suppress(ValueError):  # A cell that is empty.
                    if getattr(holder, name) is not None or name == "cell_contents":
                        places[id(holder), name] = holder, name
    for holder, name in places.values():
        yield Place(partial(getattr, holder, name), partial(setattr, holder, name))
