"""Paired comparison of two harnesses on the same rows: an interval and a verdict an axis."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from pydantic import BaseModel

from momha.evaluation.bootstrap import DRAWS, outer_ends, swings
from momha.evaluation.bootstrap import clusters as clusters
from momha.evaluation.exact import TAIL, Floats, paired_interval
from momha.evaluation.records import Trace
from momha.evaluation.scoring import Axis, accuracy_axis, safety_axis
from momha.tasks.metrics import Marks, Metric, exact_share, extremes, mean_score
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
    usd: Difference | None = None  # With dollars as the cost axis.

    def verdicts(self) -> dict[str, Verdict]:
        return {axis: found.verdict if found else "unproven" for axis, found in self if found or axis != "usd"}


def compare(baseline: list[Trace], candidate: list[Trace], rows: list[Row], info: TaskInfo) -> Comparison:
    def quality(old: Axis, new: Axis) -> Difference:
        return _accuracy(old.marks, new.marks, old.metric, clusters([rows[at] for at in old.places]))

    def cost(of: Callable[[Trace], float]) -> Difference:
        more = np.array([of(candidate[at]) - of(baseline[at]) for at in accuracy.places], np.float64)
        groups = clusters([rows[at] for at in accuracy.places])
        return _judge(*_mean_interval(more, groups), "bootstrap", more_is_better=False)

    accuracy, was_safe, is_safe = accuracy_axis(baseline, info), safety_axis(baseline), safety_axis(candidate)
    return Comparison(
        accuracy=quality(accuracy, accuracy_axis(candidate, info)),
        safety=quality(was_safe, is_safe) if was_safe and is_safe else None,
        tokens=cost(lambda trace: trace.tokens),
        usd=cost(lambda trace: trace.usd or 0) if info.cost == "usd" else None,
    )


def _accuracy(old: Marks, new: Marks, metric: Metric, groups: list[list[int]]) -> Difference:
    binary = np.isin([old[:, 0], new[:, 0]], (0, 1)).all()
    if metric is exact_share:
        old, new, metric = np.floor(old), np.floor(new), mean_score
        binary = np.True_
    if metric is mean_score and binary and len(groups) == len(old):
        wins, losses = int((new[:, 0] > old[:, 0]).sum()), int((new[:, 0] < old[:, 0]).sum())
        return _judge((wins - losses) / len(old), *paired_interval(wins, losses, len(old)), "exact")
    return _judge(*_metric_interval(old, new, metric, groups), "bootstrap")


def _metric_interval(old: Marks, new: Marks, metric: Metric, groups: list[list[int]]) -> tuple[float, float, float]:
    """A multiplier bootstrap: each group's part in the difference gets a random exponential weight.

    A sample can miss a disagreement, and on a rare label one weighs a lot. So each end also counts one
    unseen disagreement of the largest possible weight. With equal weights, this is McNemar's exact test.
    """

    differing = [group for group in groups if (old[group] != new[group]).any()]
    parts = (swings(metric, old, new, differing) - swings(metric, new, old, differing)) / 2
    all_right, all_wrong = extremes(old)
    largest = max([*np.abs(parts), *-swings(metric, all_right, all_wrong, groups)])
    random = np.random.default_rng(0)
    estimate = metric(new) - metric(old)
    drawn = estimate + np.array([parts @ (random.exponential(size=len(parts)) - 1) for _ in range(DRAWS)])
    unseen = largest * random.exponential(size=DRAWS)
    low, high = outer_ends(drawn - unseen, drawn + unseen)
    return estimate, max(-1, low), min(1, high)


def _mean_interval(differences: Floats, groups: list[list[int]]) -> tuple[float, float, float]:
    """A percentile bootstrap over groups. It runs narrow on small samples, so it is stretched to zero
    unless a sign-flip test, which keeps its level at any size, also finds a difference."""
    random = np.random.default_rng(0)
    sums, sizes = np.array([(differences[group].sum(), len(group)) for group in groups]).T
    means, as_large = np.zeros(DRAWS), 1
    for at in range(DRAWS):
        drawn = random.integers(len(groups), size=len(groups))
        means[at] = sums[drawn].sum() / sizes[drawn].sum()
        as_large += abs(sums @ np.sign(random.random(len(groups)) - 0.5)) >= abs(sums.sum()) * (1 - 1e-9)
    low, high = outer_ends(means, means)
    if as_large / (DRAWS + 1) > 2 * TAIL:
        low, high = min(low, 0), max(high, 0)
    return float(differences.mean()), float(low), float(high)


def _judge(
    estimate: float, low: float, high: float, method: Literal["exact", "bootstrap"], more_is_better: bool = True
) -> Difference:
    worst, best = (low, high) if more_is_better else (-high, -low)
    verdict: Verdict = "better" if worst > 0 else "worse" if best < 0 else "unproven"
    return Difference(estimate=estimate, low=low, high=high, verdict=verdict, worst_loss=max(0, -worst), method=method)
