"""Which of a table's first rows names its columns. Those above it are a title."""

import re
from collections import Counter
from collections.abc import Set
from typing import NamedTuple

from momha.kit import normalise

ANSWER_NAMES = {"target", "label", "answer", "category", "class", "intent", "output", "expected", "gold"}
USUAL_NAMES = ANSWER_NAMES | {"id", "text", "input", "question", "prompt", "sentence", "message"}
_MOST_TITLE_ROWS = 12
_NAME = re.compile(r"[^\W\d][\w ()/#.-]{0,39}")
_NUMBER = re.compile(r"[-+]?\d[\d.,]*")
_OF_A_TITLE = re.compile(r":$|\d[-/.]\d+[-/.]\d|\b20\d\d\b")


class Line(NamedTuple):
    number: int
    cells: list[str]
    after_gap: bool


def find_header(lines: list[Line], one_column: bool, expected: Set[str]) -> int | None:
    """Its place among `lines`, which are the first that are not empty. A lone cell is a title."""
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
    """The first with one of these names. Alone in its row, that may be a title above a header that has it too."""
    top = [_filled(Line(0, cells, False)) for cells in rows[: _MOST_TITLE_ROWS + 1]]
    naming = [at for at, cells in enumerate(top) if not expected.isdisjoint(cells.values())]
    if naming and len(top[naming[0]]) == 1:
        wide = next((at for at, cells in enumerate(top) if len(cells) > 1), None)
        if wide in naming and _like_names(top[wide]):
            return wide
    return next(iter(naming), None)


def _like_names(cells: dict[int, str]) -> bool:
    return all(map(_NAME.fullmatch, cells.values()))


def _is_lone_name(lone: dict[int, str], below: dict[int, str]) -> bool:
    """Beside columns without a name, as pandas writes one column and its index."""
    ((column, name),) = lone.items()
    if column not in below or not USUAL_NAMES.isdisjoint(below.values()):
        return False
    after_index = column > min(below) and below[min(below)].isdecimal()
    return after_index or (name in USUAL_NAMES and (column > 0 or not _like_names(below)))


def _heads_numbers(cells: dict[int, str], below: list[Line]) -> bool:
    rows = list(map(_filled, below))
    named = (column for column, text in cells.items() if _NAME.fullmatch(text))
    return len(rows) > 1 and any(all(_NUMBER.fullmatch(row.get(column, "")) for row in rows) for column in named)


def _filled(line: Line) -> dict[int, str]:
    return {column: normalise(cell[:200]) for column, cell in enumerate(line.cells) if cell and not cell.isspace()}
