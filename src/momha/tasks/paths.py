"""Dotted paths into nested rows, such as `inputs.question`, `answers.text` and `messages.0.content`."""

import re
from collections.abc import Iterator
from typing import Any

from momha.base.errors import InputError
from momha.kit import normalise
from momha.tasks import columns
from momha.tasks.files import Record
from momha.tasks.structured import decoded

_INDEX = re.compile(r"-?[0-9]{1,9}")
_SAMPLE_ROWS, _ITEMS_SHOWN, _DEEPEST_SHOWN, _MOST_SHOWN = 50, 3, 5, 40


def value_at(value: Any, path: str) -> Any:
    """What lies at the path, or None. A key with dots in it wins, and a name after a list is taken from each item."""
    value = decoded(value)
    if isinstance(value, list):
        step, dot, rest = path.partition(".")
        if not _INDEX.fullmatch(step):
            return [found for item in value if (found := value_at(item, path)) is not None] or None
        item = value[int(step)] if -len(value) <= int(step) < len(value) else None
        return value_at(item, rest) if dot else item
    if not isinstance(value, dict):
        return None
    head = path
    while head:
        if (key := columns.named(value, (head, normalise(head)))) is not None:
            return value[key] if head == path else value_at(value[key], path[len(head) + 1 :])
        head = head.rpartition(".")[0]
    return None


def is_within(path: str, other: str) -> bool:
    """Whether the first names the same as the other, or a part of it."""
    return f"{normalise(path)}.".startswith(f"{normalise(other)}.")


def column_at(records: list[Record], path: str, source: str) -> list[Any]:
    """Each record's value. A path that leads nowhere is refused, with those that exist."""
    values = [value_at(record, path) for record in records]
    if all(value is None for value in values) and not columns.named(columns.names(records), (path, normalise(path))):
        known = list({each: None for record in records[:_SAMPLE_ROWS] for each in _paths_in(record)})
        shown = ", ".join(f"{each!r:.80}" for each in known[:_MOST_SHOWN])
        raise InputError(f"{source} has no column {path!r}. Its columns: {shown}.")
    return values


def _paths_in(value: Any, *steps: str) -> Iterator[str]:
    value = decoded(value)
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = dict(enumerate(value[:_ITEMS_SHOWN]))
    if isinstance(value, dict) and value and len(steps) < _DEEPEST_SHOWN:
        for key, inner in value.items():
            yield from _paths_in(inner, *steps, str(key))
    elif steps:
        yield ".".join(steps)
