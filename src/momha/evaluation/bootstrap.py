"""What the bootstraps share. Each draws groups of rows, and gives a 95% interval."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from momha.evaluation.exact import TAIL, Floats
from momha.tasks.metrics import Marks, Metric
from momha.tasks.task import Row

DRAWS = 2000


def clusters(rows: list[Row]) -> list[list[int]]:
    """The places of each group's rows. A row without a group is one by itself."""
    members: dict[tuple[str | None, int], list[int]] = defaultdict(list)
    for at, row in enumerate(rows):
        members[row.group, at if row.group is None else 0].append(at)
    return list(members.values())


def swings(metric: Metric, base: Marks, other: Marks, groups: Iterable[list[int]]) -> Floats:
    """How far the metric moves when one group at a time has its marks from `other`."""
    before, changed, moves = metric(base), base.copy(), []
    for group in groups:
        changed[group] = other[group]
        moves.append(metric(changed) - before)
        changed[group] = base[group]
    return np.array(moves, np.float64)


def outer_ends(worse: Floats, better: Floats) -> tuple[float, float]:
    """The low end of the first draws, and the high end of the second."""
    return float(np.quantile(worse, TAIL)), float(np.quantile(better, 1 - TAIL))
