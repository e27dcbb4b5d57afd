"""Finding a column by its name, in any letter case and spacing."""

import json
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from momha.base.errors import InputError
from momha.kit import normalise
from momha.tasks.files import Record
from momha.tasks.files.header import ANSWER_NAMES as ANSWER_NAMES
from momha.tasks.files.json_files import SpelledNumber
from momha.tasks.files.source import listed


def as_answer(value: object) -> str:
    if value is None or value != value:  # A data frame's missing value is NaN.
        return ""
    if isinstance(value, SpelledNumber):
        return value.spelling
    return " ".join(value.split()) if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)


def names(records: list[Record]) -> list[str]:
    return list({name: None for record in records for name in record})


def named(columns: Iterable[str], usual: Iterable[str]) -> str | None:
    """The column with the first of these normalised names that any has."""
    spellings = _spellings(tuple(columns))
    return next((spellings[name] for name in usual if name in spellings), None)


@lru_cache(maxsize=256)
def _spellings(columns: tuple[str, ...]) -> dict[str, str]:
    """Every row of a file asks with the same columns. An exact name wins, and else the first."""
    return {normalise(column): column for column in reversed(columns)} | {column: column for column in columns}


def find(wanted: str, columns: list[str], source: str) -> str:
    """The column of that name, whatever its letter case and spacing."""
    if (column := named(columns, (wanted, normalise(wanted)))) is None:
        raise InputError(f"{source} has no column {wanted!r}. Its columns: {listed(columns)}.")
    return column


def cell(record: Record, wanted: str) -> Any:
    """As `find`, but the column's value, or None."""
    column = wanted if wanted in record else named(record, [normalise(wanted)])
    return None if column is None else record[column]


def by_plain_name(record: Record) -> Record:
    return {normalise(name): value for name, value in record.items()}
