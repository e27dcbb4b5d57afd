"""Train rows and documents of an unconfined harness. They are too many to copy, so an example's changes are undone."""

import copy
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from momha.deploy.turns import Place, Turns

EXAMPLES_TURNS: ContextVar[Turns | None] = ContextVar("turns", default=None)  # None in `learn`, whose changes last.


def shared(value: Any) -> Any:
    """A JSON value whose dicts and lists keep each example's changes to that example."""
    if isinstance(value, dict):
        return _Dict({name: shared(member) for name, member in value.items()})
    return _List(map(shared, value)) if isinstance(value, list) else value


def _for_this_example(change: Callable[..., Any]) -> Callable[..., Any]:
    def changing(held: "_Dict | _List", /, *arguments: Any, **named: Any) -> Any:
        if turns := EXAMPLES_TURNS.get():
            turns.keep_own(id(held), Place(held.copy, held.fill))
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


for _kind, _changes in (
    (_Dict, "__setitem__ __delitem__ __ior__ clear pop popitem setdefault update"),
    (_List, "__setitem__ __delitem__ __iadd__ __imul__ append clear extend insert pop remove reverse sort"),
):
    for _name in _changes.split():
        setattr(_kind, _name, _for_this_example(getattr(_kind, _name)))
