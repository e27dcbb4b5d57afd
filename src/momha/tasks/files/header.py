"""Which of a table's first rows names its columns. Those above it are a title."""

import re
from collections import Counter
from typing import NamedTuple

from momha.kit import normalise

ANSWER_NAMES = {"target", "label", "answer", "category", "class", "intent", "output", "expected", "gold"}
USUAL_NAMES = ANSWER_NAMES | {"id", "text", "input", "question", "prompt", "sentence", "message"}
_MOST_TITLE_ROWS = 12
_NAME = re.compile(r"[^\W\d][\w ()/#.-]{0,39}")
_OF_A_TITLE = re.compile(r":$|\d[-/.]\d+[-/.]\d|\b20\d\d\b")


class Line(NamedTuple):
    number: int
    cells: list[str]
    after_gap: bool


def find_header(lines: list[Line], one_column: bool) -> int | None:
    """Its place among `lines`, which are the first that are not empty. A lone cell is a title."""
    top = [_filled(line) for line in lines[: _MOST_TITLE_ROWS + 1]]
    wide = [at for at, cells in enumerate(top) if len(cells) > 1]
    if not wide and not (one_column and top):
        return next((at for at, line in enumerate(lines) if len(_filled(line)) > 1), None)
    first, *later = wide or range(len(top))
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
        like_names = all(map(_NAME.fullmatch, top[at].values()))
        set_apart = gaps == [at] or any(map(_OF_A_TITLE.search, top[first].values()))
        if like_names and usual > usual_first:
            return at
        if not usual_first and (at == first_whole or (like_names and has_labels and set_apart)):
            return at
    return first


def _filled(line: Line) -> dict[int, str]:
    return {column: normalise(cell[:200]) for column, cell in enumerate(line.cells) if cell and not cell.isspace()}
