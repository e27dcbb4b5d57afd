"""From a table's rows of cells to records: finding the header under any title, and naming the cells."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import chain, islice, repeat
from typing import NamedTuple

from momha.data.files.source import DataFile, Record, Unnamed
from momha.errors import InputError
from momha.kit import normalise

_SAMPLE_ROWS = 500
ANSWER_NAMES = {"target", "label", "answer", "category", "class", "intent", "output", "expected", "gold"}
USUAL_NAMES = ANSWER_NAMES | {"id", "text", "input", "question", "prompt", "sentence", "message"}
_MOST_TITLE_ROWS = 12
_NAME = re.compile(r"[^\W\d][\w ()/#.-]{0,39}")
_NUMBER = re.compile(r"[-+]?\d[\d.,]*")
_OF_A_TITLE = re.compile(r":$|\d[-/.]\d+[-/.]\d|\b20\d\d\b")


def table_records(
    rows: Iterable[tuple[int, list[str]]], file: DataFile, delimiter: str | None = None
) -> Iterator[Record]:
    """Yield a record for each numbered row under the header.

    With a `delimiter`, a cell beyond the header means that a text was cut in two.
    """
    lines = _not_empty(rows)
    sample = list(islice(lines, _SAMPLE_ROWS))
    if not sample:
        return
    if (start := find_header(sample, file.one_column, file.expected)) is None:
        advice = " Put commas, semicolons or tabs between them." if delimiter else ""
        raise NoTableError(f"{file.path} needs a header and at least two columns: an input and its answer.{advice}")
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


class NoTableError(InputError):
    """No row could be a header."""


def column_names(cells: Sequence[object], source: object) -> list[str]:
    """Return a header's names, which must differ."""
    names = [str(cell).strip() for cell in cells]
    for name, count in Counter(names).items():
        if name and count > 1:
            raise InputError(f"{source} has {count} columns named {name!r:.60}. Its header must name each column once.")
    return names


class Line(NamedTuple):
    """A row that is not empty."""

    number: int
    cells: list[str]
    after_gap: bool


def find_header(lines: list[Line], one_column: bool, expected: Set[str]) -> int | None:
    """Return the header's place among the first `lines`. A lone cell is a title."""
    top = [_filled(line) for line in lines[: _MOST_TITLE_ROWS + 1]]
    if (named := row_naming(expected, [line.cells for line in lines])) is not None:
        return named
    wide = [at for at, cells in enumerate(top) if len(cells) > 1]
    if not wide and not (one_column and top):
        return next((at for at, line in enumerate(lines) if len(_filled(line)) > 1), None)
    first, *later = wide or range(len(top))
    if wide and first and not lines[first].after_gap and _is_lone_name(top[first - 1], top[first]):
        return first - 1
    if all(text in USUAL_NAMES for text in top[first].values()):
        return first
    seen = Counter(cell for line in lines for cell in _filled(line).items())
    filled, distinct = Counter(column for column, _ in seen.elements()), Counter(column for column, _ in seen)
    busy = {column for column, count in filled.items() if column and 2 * count > len(lines)}  # 0 may be an index.
    has_labels = any(2 * distinct[column] <= filled[column] for column in busy)
    gaps = [at for at, line in enumerate(lines) if at > first and line.after_gap]
    first_whole = next((at for at in wide if busy <= top[at].keys()), None)
    for at in later:
        # A row of data must never be taken for the header, so each sign counts only for a row like no other.
        if any(seen[cell] > 1 for cell in top[at].items()) or len(top[at]) < len(top[first]):
            continue
        usual, usual_first = (len(USUAL_NAMES.intersection(top[each].values())) for each in (at, first))
        like_names = _like_names(top[at])
        set_apart = gaps == [at] or any(map(_OF_A_TITLE.search, top[first].values()))
        if like_names and usual > usual_first:
            return at
        if usual_first:
            continue
        if like_names and has_labels and set_apart:
            return at
        # A narrower row above may be a title, but also a header that leaves a column unnamed.
        if at == first_whole:
            is_wordy = not any(map(_NUMBER.fullmatch, top[at].values()))
            is_title = (is_wordy and (set_apart or has_labels)) or (
                (like_names or set_apart) and not _like_names(top[first])
            )
            if is_title or _heads_numbers(top[at], lines[at + 1 :]):
                return at
    return first


def row_naming(expected: Set[str], rows: list[list[str]]) -> int | None:
    """Return the place of the first row with one of these names.

    Alone in its row, that may be a title above a header that has it too.
    """
    top = [_filled(Line(0, cells, False)) for cells in rows[: _MOST_TITLE_ROWS + 1]]
    naming = [at for at, cells in enumerate(top) if not expected.isdisjoint(cells.values())]
    if naming and len(top[naming[0]]) == 1:
        wide = next((at for at, cells in enumerate(top) if len(cells) > 1), None)
        if wide in naming and _like_names(top[wide]):
            return wide
    return next(iter(naming), None)


def _repeats(header: list[str], cells: list[str]) -> bool:
    """Return whether a row repeats the header, as in joined files. A lone word like it may well be data."""
    pairs = zip(header, chain(cells, repeat("")), strict=False)
    is_same = all(cell.strip().lstrip("\ufeff") == name for name, cell in pairs)
    return is_same and (sum(map(bool, header)) > 1 or cells[0].startswith("\ufeff"))


def _not_empty(rows: Iterable[tuple[int, list[str]]]) -> Iterator[Line]:
    after_gap = False
    for number, cells in rows:
        if is_filled := bool("".join(cells).strip()):
            yield Line(number, cells, after_gap)
        after_gap = not is_filled


def _like_names(cells: dict[int, str]) -> bool:
    return all(map(_NAME.fullmatch, cells.values()))


def _is_lone_name(lone: dict[int, str], below: dict[int, str]) -> bool:
    """Return whether a lone cell is a header beside columns without a name, as pandas writes its index."""
    ((column, name),) = lone.items()
    if column not in below or not USUAL_NAMES.isdisjoint(below.values()):
        return False
    after_index = column > min(below) and below[min(below)].isdecimal()
    return after_index or (name in USUAL_NAMES and (column > 0 or not _like_names(below)))


def _heads_numbers(cells: dict[int, str], below: list[Line]) -> bool:
    """Return whether one of these cells is a name above a column of numbers."""
    rows = list(map(_filled, below))
    named = (column for column, text in cells.items() if _NAME.fullmatch(text))
    return len(rows) > 1 and any(all(_NUMBER.fullmatch(row.get(column, "")) for row in rows) for column in named)


def _filled(line: Line) -> dict[int, str]:
    return {column: normalise(cell[:200]) for column, cell in enumerate(line.cells) if cell and not cell.isspace()}
