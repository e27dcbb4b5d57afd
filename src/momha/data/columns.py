"""Reading a record's cells: by a name in any letter case, or by a dotted path such as `messages.0.content`."""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from momha.data.files import Record
from momha.data.files.json_files import SpelledNumber
from momha.data.files.source import listed
from momha.data.files.tables import ANSWER_NAMES as ANSWER_NAMES
from momha.errors import InputError
from momha.kit import normalise

_LONGEST_LITERAL = 100_000
_INDEX = re.compile(r"-?[0-9]{1,9}")
_SAMPLE_ROWS, _ITEMS_SHOWN, _DEEPEST_SHOWN, _MOST_SHOWN = 50, 3, 5, 40


def as_answer(value: object) -> str:
    """Return a cell as one line of text, as a label is spelled."""
    if value is None or value != value:  # A data frame's missing value is NaN.
        return ""
    if isinstance(value, SpelledNumber):
        return value.spelling
    return " ".join(value.split()) if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)


def names(records: list[Record]) -> list[str]:
    """Return the names of all the columns, in order."""
    return list({name: None for record in records for name in record})


def named(columns: Iterable[str], usual: Iterable[str]) -> str | None:
    """Return the column with the first of these normalised names that any has."""
    spellings = _spellings(tuple(columns))
    return next((spellings[name] for name in usual if name in spellings), None)


def find(wanted: str, columns: list[str], source: str) -> str:
    """Return the column of that name, whatever its letter case and spacing."""
    if (column := named(columns, (wanted, normalise(wanted)))) is None:
        raise InputError(f"{source} has no column {wanted!r}. Its columns: {listed(columns)}.")
    return column


def cell(record: Record, wanted: str) -> Any:
    """Return a record's value in the column of that name, or None."""
    column = wanted if wanted in record else named(record, [normalise(wanted)])
    return None if column is None else record[column]


def in_row(error: InputError, source: str, number: int) -> InputError:
    """Return the error with its file and row."""
    return InputError(f"{source}, row {number}: {str(error).rstrip('.')}.")


def by_plain_name(record: Record) -> Record:
    """Return a record under its normalised names."""
    return {normalise(name): value for name, value in record.items()}


def decoded(cell: Any) -> Any:
    """Return the list or object that a cell spells in JSON, or as Python prints it. Any other cell stays as it is."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(cell, parse_constant=lambda _: None)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if len(cell) <= _LONGEST_LITERAL:
                return json.loads(json.dumps(ast.literal_eval(cell.strip())), parse_constant=lambda _: None)
    return cell


def strict_object(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the JSON Schema of an object with just these fields, in the form that strict servers want."""
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def clean_cell(value: Any) -> Any:
    """Return a cell as a harness gets it: text without the spaces around it, and "" for nothing."""
    if isinstance(value, str):
        return value.strip().encode(errors="replace").decode()
    if isinstance(value, list | dict | int) or (isinstance(value, float) and value == value):
        return value
    return "" if value is None or value != value else str(value)


def value_at(value: Any, path: str) -> Any:
    """Return what lies at a path, or None.

    A key with dots in it wins, and a name after a list is taken from each item.
    """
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
        if (key := named(value, (head, normalise(head)))) is not None:
            return value[key] if head == path else value_at(value[key], path[len(head) + 1 :])
        head = head.rpartition(".")[0]
    return None


def is_within(path: str, other: str) -> bool:
    """Return whether a path names the same as the other, or a part of it."""
    return f"{normalise(path)}.".startswith(f"{normalise(other)}.")


def column_at(records: list[Record], path: str, source: str) -> list[Any]:
    """Return each record's value at a path. One that leads nowhere is refused, with those that exist."""
    values = [value_at(record, path) for record in records]
    if all(value is None for value in values) and not named(names(records), (path, normalise(path))):
        known = list({each: None for record in records[:_SAMPLE_ROWS] for each in _paths_in(record)})
        shown = ", ".join(f"{each!r:.80}" for each in known[:_MOST_SHOWN])
        raise InputError(f"{source} has no column {path!r}. Its columns: {shown}.")
    return values


@lru_cache(maxsize=256)
def _spellings(columns: tuple[str, ...]) -> dict[str, str]:
    """Return the column for each spelling.

    An exact name wins, and else the first. Every row asks with the same columns.
    """
    return {normalise(column): column for column in reversed(columns)} | {column: column for column in columns}


def _paths_in(value: Any, *steps: str) -> Iterator[str]:
    value = decoded(value)
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = dict(enumerate(value[:_ITEMS_SHOWN]))
    if isinstance(value, dict) and value and len(steps) < _DEEPEST_SHOWN:
        for key, inner in value.items():
            yield from _paths_in(inner, *steps, str(key))
    elif steps:
        yield ".".join(steps)
