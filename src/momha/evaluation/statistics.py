"""Paired comparison of two harnesses on the same rows: an interval and a verdict an axis."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel

from momha.evaluation.exact import paired_interval
from momha.evaluation.gains import Axes, amount_gain, axes_of, places_of, score_gain
from momha.evaluation.records import Trace
from momha.evaluation.scoring import Axis
from momha.evaluation.spreads import groups_of, numbered
from momha.tasks.metrics import exact_share, mean_score
from momha.tasks.task import Row, TaskInfo

Verdict = Literal["better", "worse", "unproven"]


class Difference(BaseModel):
    """Candidate minus baseline, with its 95% interval. `worst_loss` is the interval's bad end."""

    estimate: float
    low: float
    high: float
    verdict: Verdict
    worst_loss: float
    method: Literal["exact", "bootstrap"]


class Comparison(BaseModel):
    accuracy: Difference
    safety: Difference | None = None
    tokens: Difference
    usd: Difference | None = None  # With dollars as the cost axis, or where the models' prices differ.

    def verdicts(self) -> dict[str, Verdict]:
        return {axis: found.verdict if found else "unproven" for axis, found in self if found or axis != "usd"}


def compare(
    baseline: list[Trace], candidate: list[Trace], rows: list[Row], info: TaskInfo, dollars: bool = False
) -> Comparison:
    """Dollars are compared if they are the cost axis or `dollars` asks for it, and every trace has a price."""
    old, new, groups = axes_of(baseline, info), axes_of(candidate, info), groups_of(rows)
    own = places_of(old["accuracy"])

    def cost(of: Callable[[Trace], float]) -> Difference:
        more = np.array([of(candidate[at]) - of(baseline[at]) for at in own], np.float64)
        spread = amount_gain(more, [groups[at] for at in own])
        return _judge(spread.value, *spread.interval(), "bootstrap", more_is_better=False)

    is_priced = all(trace.usd is not None for trace in (*baseline, *candidate))
    return Comparison(
        accuracy=_quality(old["accuracy"], new["accuracy"], groups),
        safety=_quality(old["safety"], new["safety"], groups) if "safety" in old and "safety" in new else None,
        tokens=cost(lambda trace: trace.tokens),
        usd=cost(lambda trace: trace.usd or 0) if is_priced and (dollars or info.cost == "usd") else None,
    )


def smallest_provable_gain(rows: list[Row]) -> float | None:
    """The smallest gain in plain accuracy that these test rows could show, or None if they could show none.

    It is that of a candidate which mends the smallest groups wholly, and breaks no row.
    """
    groups = groups_of([row for row in rows if not row.probe] or rows)
    names, numbers = numbered(groups)
    ranks = np.argsort(np.argsort(np.bincount(numbers)))[numbers]

    def mending(count: int) -> Axes:
        return [Axis(list(range(len(groups))), np.outer(ranks < count, [1.0, 0, 0, 0]), mean_score)]

    def is_shown(count: int) -> bool:
        return _quality(mending(0), mending(count), groups).verdict == "better"

    most = 8
    while most < len(names) and not is_shown(most):  # Few usually do, and many are slow to judge.
        most *= 2
    least = bisect_left(range(min(most, len(names)) + 1), True, key=is_shown)
    return float((ranks < least).mean()) if least <= len(names) else None


def _quality(old: Axes, new: Axes, groups: Sequence[Hashable]) -> Difference:
    was, now, metric = old[0].marks[:, 0], new[0].marks[:, 0], old[0].metric
    is_right_or_wrong = metric is exact_share or (metric is mean_score and np.isin([was, now], (0, 1)).all())
    if is_right_or_wrong and len(old) == 1 and len({groups[at] for at in old[0].places}) == len(was):
        wins, losses = int(((now == 1) & (was != 1)).sum()), int(((was == 1) & (now != 1)).sum())
        return _judge((wins - losses) / len(was), *paired_interval(wins, losses, len(was)), "exact")
    spread = score_gain(old, new, groups)
    low, high = spread.interval()
    return _judge(spread.value, max(-1, low), min(1, high), "bootstrap")


def _judge(
    estimate: float, low: float, high: float, method: Literal["exact", "bootstrap"], more_is_better: bool = True
) -> Difference:
    worst, best = (low, high) if more_is_better else (-high, -low)
    verdict: Verdict = "better" if worst > 0 else "worse" if best < 0 else "unproven"
    return Difference(estimate=estimate, low=low, high=high, verdict=verdict, worst_loss=max(0, -worst), method=method)
