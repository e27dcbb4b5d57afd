"""Whether two results are the same, but for the order of columns, of tied rows, and float noise."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from momha.tasks.kinds.sql.running import Rows

_EXACT_BELOW = 2**53
_MOST_STEPS = 20_000_000  # Cells looked at in the search for an order of columns.


def same_rows(given: Rows, wanted: Rows) -> bool:
    return drawn_from(given, [0] * len(given), wanted, [0] * len(wanted))


def same_sequence(given: Rows, wanted: Rows) -> bool:
    return drawn_from(given, range(len(given)), wanted, range(len(wanted)))


def drawn_from(given: Rows, given_ranks: Sequence[int], pool: Rows, pool_ranks: Sequence[int]) -> bool:
    """Whether, in some order of its columns, each given row is a different row of the pool, of the same rank."""
    if not Counter(zip(given_ranks, given, strict=True)) - Counter(zip(pool_ranks, pool, strict=True)):
        return True
    steady = _without_noise([*given, *pool])
    ours, theirs = (list(zip(*rows, strict=True)) for rows in (steady[: len(given)], steady[len(given) :]))
    pending: list[list[int]] = [[]]
    steps = 0
    while pending and steps < _MOST_STEPS:
        placed = pending.pop()
        steps += len(steady) * (len(placed) + 1) + len(ours)
        have = Counter(zip(given_ranks, *(ours[at] for at in placed), strict=True))
        if have <= Counter(zip(pool_ranks, *theirs[: len(placed)], strict=True)):
            if len(placed) == len(ours):
                return True
            # Equal columns are tried once, and the given order first.
            free = {ours[at]: at for at in reversed(range(len(ours))) if at not in placed}
            pending += [[*placed, at] for at in sorted(free.values(), reverse=True)]
            steps += len(given) * len(ours)
    return False


def _without_noise(rows: Rows) -> Rows:
    """Floats that are close become one. Rounding would part those on either side of a boundary."""
    floats = {value for row in rows for value in row if isinstance(value, float) and math.isfinite(value)}
    steady: dict[float, Any] = {}
    anchor = math.inf
    for value in sorted(floats):
        if _is_remainder(value) or (abs(value) < _EXACT_BELOW and _close(value, round(value))):
            steady[value] = round(value)
        else:
            steady[value] = anchor = anchor if _close(value, anchor) else value
    return [tuple(steady.get(value, value) if isinstance(value, float) else value for value in row) for row in rows]


def _close(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=1e-11)


def _is_remainder(value: float) -> bool:
    """Whether it is what 0.1 + 0.2 - 0.3 leaves: unlike a value that is truly tiny, that has only a few bits."""
    return abs(value) < 1e-12 and abs(value.as_integer_ratio()[0]) < 2**16
