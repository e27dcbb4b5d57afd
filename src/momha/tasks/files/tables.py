"""From a table's rows of cells to records."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, repeat

from momha.base.errors import InputError
from momha.kit import normalise
from momha.tasks.files.header import Line, find_header
from momha.tasks.files.source import DataFile, Record

_SAMPLE_ROWS = 500


class NoTableError(InputError):
    """No row could be a header."""


def table_records(
    rows: Iterable[tuple[int, list[str]]], file: DataFile, delimiter: str | None = None
) -> Iterator[Record]:
    """`rows` are numbered. With a `delimiter`, a cell beyond the header means that a text was cut in two."""
    lines = _not_empty(rows)
    sample = list(islice(lines, _SAMPLE_ROWS))
    if not sample:
        return
    if (start := find_header(sample, file.one_column)) is None:
        raise NoTableError(
            f"{file.path} needs a header and at least two columns: an input and its answer."
            + " Put commas, semicolons or tabs between them." * bool(delimiter)
        )
    header = column_names(sample[start].cells, file.path)
    for number, cells, _ in chain(sample[start + 1 :], lines):
        if delimiter and len(cells) > len(header) and "".join(cells[len(header) :]).strip():
            raise InputError(
                f"{file.path}, line {number}: {len(cells)} cells under {len(header)} column names. "
                f"Put quotes around text that holds {delimiter!r}, and keep the header on the first line."
            )
        # Joined files repeat the header, and with it the byte-order mark.
        if any(cell.strip().lstrip("\ufeff") != name for cell, name in zip(cells, header, strict=False)):
            yield {name: cell for name, cell in zip(header, chain(cells, repeat("")), strict=False) if name}


def column_names(cells: Sequence[object], source: object) -> list[str]:
    names = [str(cell).strip() for cell in cells]
    for name, count in Counter(map(normalise, names)).items():
        if name and count > 1:
            raise InputError(f"{source} has {count} columns named {name!r:.60}. Its header must name each column once.")
    return names


def _not_empty(rows: Iterable[tuple[int, list[str]]]) -> Iterator[Line]:
    after_gap = False
    for number, cells in rows:
        if is_filled := bool("".join(cells).strip()):
            yield Line(number, cells, after_gap)
        after_gap = not is_filled
