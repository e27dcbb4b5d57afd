"""What a search has no use for, but a file that is written again must keep."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import count
from typing import Any, Self


class Unnamed(str):
    """Stands for a column without a name, such as pandas' index, and is spelled as pandas does."""

    @classmethod
    def at(cls, place: int, taken: Collection[str]) -> Self:
        names = (f"Unnamed: {place}{f'.{n}' if n else ''}" for n in count())
        return cls(next(name for name in names if name not in taken))


class Shown(str):
    """The text that a spreadsheet's cell shows, with the number, time, boolean or error behind it."""

    value: Any
    number_format: str

    @classmethod
    def of(cls, text: str, value: object, number_format: str) -> Self:
        shown = cls(text)
        shown.value, shown.number_format = value, number_format
        return shown


@dataclass
class Dialect:
    """Of a CSV or TSV file. One with a single column has no delimiter."""

    delimiter: str | None = None
    is_stated: bool = False  # In a first line such as `sep=;`.
    has_byte_order_mark: bool = False
