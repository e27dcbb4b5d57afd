"""How large data may be, in any format."""

from collections.abc import Iterable

from momha.base.errors import InputError
from momha.tasks.files.source import Record

LARGEST_FILE = 2**30
LARGEST_WORKBOOK = 2**28  # Unpacked. Its XML is slow to read.
MOST_ROWS = 2_000_000
MOST_CELLS = 50_000_000
LONGEST_ROW = 2**24
LONGEST_CELL = 2**22


def too_large(source: object, limit: str) -> InputError:
    return InputError(f"{source} is over the limit of {limit}. A sample of it will do.")


def check_file_size(size: int, source: object) -> None:
    if size > LARGEST_FILE:
        raise too_large(source, "1 GB")


def check_counts(rows: int, cells: int, source: object) -> None:
    if rows > MOST_ROWS:
        raise too_large(source, f"{MOST_ROWS:,} rows")
    if cells > MOST_CELLS:
        raise too_large(source, f"{MOST_CELLS:,} cells")


def within_limits(records: Iterable[Record], source: str) -> list[Record]:
    """Stops at the first row that is too much: a small compressed file can repeat one long text without end."""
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
