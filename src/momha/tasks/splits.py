"""Stratified splits that depend only on the rows' content: not on their order, and not on a seed."""

from collections import Counter, defaultdict
from collections.abc import Callable

from momha.base.storage import digest
from momha.tasks.task import Row

SEARCH_SHARE, SEARCH_CAP = 0.25, 100
TEST_SHARE, TEST_CAP = 0.35, 300
_FEW_ROWS, _SMALL_SHARE = 2, 0.1


def by_hash(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: row.id)


def draw(
    rows: list[Row], size: int, later_splits: int, every_label: bool = True, labelled: bool = True
) -> tuple[list[Row], list[Row]]:
    """About `size` rows and the rest, with labels in proportion. Groups stay whole.

    Each label is drawn once before any is drawn twice: always with `every_label`, and otherwise if that
    hardly changes the mix. Each keeps back a row for each of the `later_splits`, if it can.
    """
    label: Callable[[Row], str] = (lambda row: row.target) if labelled else (lambda _: "")
    by_label = _units_by_label(rows, label)
    total = sum(map(len, by_label))
    moved = sum(max(0, 1 - size * len(units) / total) for units in by_label)
    every_label = every_label or moved <= max(_FEW_ROWS, _SMALL_SHARE * size)
    turns = []
    for units in by_label:
        kept_back = min(later_splits, max(1, len(units) - 1))
        # Under half a row's worth would always round to none, so a hash decides which such labels get one.
        offset = 0.5 if every_label else int(digest([label(units[0][0]), later_splits])[:8], 16) / 16**8
        for position, unit in enumerate(units[: len(units) - kept_back][:size]):
            turn = -len(units) if every_label and not position else (position + offset) / len(units)
            turns.append((turn, _unit_hash(unit), unit))
    drawn: list[Row] = []
    for _, _, unit in sorted(turns, key=lambda entry: entry[:2]):
        if len(drawn) >= size:
            break
        drawn += unit
    taken = {row.id for row in drawn}
    return by_hash(drawn), by_hash([row for row in rows if row.id not in taken])


def _unit_hash(unit: list[Row]) -> str:
    return digest(unit[0].group) if unit[0].group else unit[0].id


def _units_by_label(rows: list[Row], label: Callable[[Row], str]) -> list[list[list[Row]]]:
    """A group counts towards its rarest label."""
    counts = Counter(map(label, rows))
    units: dict[tuple[bool, str], list[Row]] = defaultdict(list)
    for row in rows:
        units[row.group is None, row.group or row.id].append(row)
    by_label: dict[str, list[list[Row]]] = defaultdict(list)
    for unit in sorted(units.values(), key=_unit_hash):
        rarest = unit[0] if len(unit) == 1 else min(unit, key=lambda row: (counts[label(row)], label(row)))
        by_label[label(rarest)].append(unit)
    return list(by_label.values())
