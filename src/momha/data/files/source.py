"""A data file as its readers get it, and the limits on its size in any format."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, Self

from momha.base.decoding import Decoder
from momha.errors import InputError

Record = dict[str, Any]
_WITH_PART = re.compile(r"(.+?\.(?:xls[xm]|json))#(.+)", re.IGNORECASE)
LARGEST_FILE = 2**30
LARGEST_WORKBOOK = 2**28  # Unpacked. Its XML is slow to read.
MOST_ROWS = 2_000_000
MOST_CELLS = 50_000_000
LONGEST_ROW = 2**24
LONGEST_CELL = 2**22


@dataclass
class Dialect:
    """How a CSV or TSV file is written. One with a single column has no delimiter."""

    delimiter: str | None = None
    is_stated: bool = False  # In a first line such as `sep=;`.
    has_byte_order_mark: bool = False


@dataclass(frozen=True)
class DataFile:
    """A file, a part of one or a folder, and how it is to be read."""

    path: Path
    part: str | None = None
    one_column: bool = False  # A table needs no second.
    as_written: bool = False  # Columns without a name, leading spaces and a spreadsheet's values are kept.
    expected: frozenset[str] = frozenset()  # Normalised names that its header is likely to have.
    dialect: Dialect = field(default_factory=Dialect)  # Its reader fills this in.
    decoder: Decoder = field(default_factory=Decoder)

    @staticmethod
    def at(path: Path) -> "DataFile":
        """Return the file that a path names. `FILE#NAME` is a part of one."""
        if not os.path.exists(path) and (found := _WITH_PART.fullmatch(path.name)):
            return DataFile(path.with_name(found[1]), found[2])
        return DataFile(path)

    def text(self) -> str:
        """Return the file's text."""
        return self.decoder.read(self.path).removesuffix("\x1a")

    def choose_part(self, parts: list[str], noun: str) -> InputError:
        """Return the error that asks the user to name one of these sheets or lists."""
        fault = f"has no {noun} {self.part!r}" if self.part else f"has several {noun}s with rows"
        example = f"{self.path}#{parts[0] if parts else 'NAME'}"
        return InputError(
            f"{self.path} {fault}. Its {noun}s: {listed(parts) or 'none'}. Name one after a #, as in {example!r}."
        )


def listed(names: list[str]) -> str:
    """Return some names as a message gives them."""
    return ", ".join(f"{name!r:.60}" for name in names[:30])


def on_disk(path: Path) -> Path:
    """Return the path without a `#NAME`. This is what must be hidden from harnesses and proposers."""
    return DataFile.at(path).path


def files_in(folder: Path) -> Iterator[Path]:
    """Yield the files in and below a folder, but for hidden ones and runs, which hold test rows."""
    for parent, folders, files in os.walk(folder):
        is_run = "run.json" in files or "learn_calls.jsonl" in files
        folders[:] = [name for name in folders if not (name.startswith(".") or is_run)]
        paths = (Path(parent, name) for name in files if not (name.startswith(".") or is_run))
        yield from (path for path in paths if path.is_file())


class Unnamed(str):
    """Stands for a column without a name, such as pandas' index, and is spelled as pandas does."""

    @classmethod
    def at(cls, place: int, taken: Collection[str]) -> Self:
        """Return a name that is not `taken` for the column at this place."""
        names = (f"Unnamed: {place}{f'.{n}' if n else ''}" for n in count())
        return cls(next(name for name in names if name not in taken))


class Shown(str):
    """The text that a spreadsheet's cell shows, with the number, time, boolean or error behind it."""

    value: Any
    number_format: str

    @classmethod
    def of(cls, text: str, value: object, number_format: str) -> Self:
        """Return the text with its value and format."""
        shown = cls(text)
        shown.value, shown.number_format = value, number_format
        return shown


def too_large(source: object, limit: str) -> InputError:
    """Return the error for input that is over a limit."""
    return InputError(f"{source} is over the limit of {limit}. A sample of it will do.")


def check_file_size(size: int, source: object) -> None:
    """Refuse a file of more bytes than the limit."""
    if size > LARGEST_FILE:
        raise too_large(source, "1 GB")


def check_counts(rows: int, cells: int, source: object) -> None:
    """Refuse a table of more rows or cells than the limits."""
    if rows > MOST_ROWS:
        raise too_large(source, f"{MOST_ROWS:,} rows")
    if cells > MOST_CELLS:
        raise too_large(source, f"{MOST_CELLS:,} cells")


def within_limits(records: Iterable[Record], source: str) -> list[Record]:
    """Return the records as a list, or refuse at the first that is too much.

    A small compressed file can repeat one long text without end.
    """
    kept: list[Record] = []
    cells = characters = 0
    try:
        for record in records:
            kept.append(record)
            length = sum(map(len, map(str, record.values())))
            if length > LONGEST_CELL:
                _check_long_row(record, length, f"{source}, row {len(kept)}")
            cells += len(record)
            characters += length
            check_counts(len(kept), cells, source)
            if characters > LARGEST_FILE:
                raise too_large(f"{source}, once unpacked,", "1 GB")
    except RecursionError:
        raise InputError(f"{source} has a value that is nested too deeply.") from None
    return kept


def _check_long_row(record: Record, length: int, place: str) -> None:
    for name, value in record.items():
        if len(str(value)) > LONGEST_CELL:
            raise InputError(f"{place}: {name!r:.60} is over the limit of {LONGEST_CELL:,} characters. Shorten it.")
    if length > LONGEST_ROW:
        raise InputError(f"{place} is over the limit of {LONGEST_ROW:,} characters a row. Shorten it.")
