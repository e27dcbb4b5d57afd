"""From a table's rows of cells to records."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, repeat

from momha.base.errors import InputError
from momha.tasks.files.as_written import Unnamed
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
    if (start := find_header(sample, file.one_column, file.expected)) is None:
        raise NoTableError(
            f"{file.path} needs a header and at least two columns: an input and its answer."
            + " Put commas, semicolons or tabs between them." * bool(delimiter)
        )
    header = column_names(sample[start].cells, file.path)
    if not file.one_column and sum(map(bool, header)) < 2:
        raise NoTableError(f"{file.path} needs at least two columns with names: an input and its answer.")
    keys = [name or Unnamed.at(place, header) for place, name in enumerate(header)] if file.as_written else header
    for number, cells, _ in chain(sample[start + 1 :], lines):
        if delimiter and len(cells) > len(header) and "".join(cells[len(header) :]).strip():
            raise InputError(
                f"{file.path}, line {number}: {len(cells)} cells under {len(header)} column names. "
                f"Put quotes around text that holds {delimiter!r}, and keep the header on the first line."
            )
        if file.as_written and not delimiter:
            keys += [Unnamed.at(place, header) for place in range(len(keys), len(cells))]
        if not _repeats(header, cells):
            yield {name: cell for name, cell in zip(keys, chain(cells, repeat("")), strict=False) if name}


def _repeats(header: list[str], cells: list[str]) -> bool:
    """Joined files repeat the header, and with it the byte-order mark. A lone word like it may well be data."""
    pairs = zip(header, chain(cells, repeat("")), strict=False)
    is_same = all(cell.strip().lstrip("\ufeff") == name for name, cell in pairs)
    return is_same and (sum(map(bool, header)) > 1 or cells[0].startswith("\ufeff"))


def column_names(cells: Sequence[object], source: object) -> list[str]:
    names = [str(cell).strip() for cell in cells]
    for name, count in Counter(names).items():
        if name and count > 1:
            raise InputError(f"{source} has {count} columns named {name!r:.60}. Its header must name each column once.")
    return names


def _not_empty(rows: Iterable[tuple[int, list[str]]]) -> Iterator[Line]:
    after_gap = False
    for number, cells in rows:
        if is_filled := bool("".join(cells).strip()):
            yield Line(number, cells, after_gap)
        after_gap = not is_filled
