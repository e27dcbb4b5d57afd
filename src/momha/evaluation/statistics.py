"""Paired comparison of two harnesses on the same rows: an interval and a verdict an axis."""

from collections import defaultdict
from typing import Literal

import numpy as np
from pydantic import BaseModel

from momha.evaluation.exact import paired_interval
from momha.evaluation.records import Trace, marks
from momha.tasks import kinds
from momha.tasks.metrics import Marks, Metric, mean_score
from momha.tasks.task import Row, TaskInfo

Verdict = Literal["better", "worse", "unproven"]

_RESAMPLES = 2000
_TAIL = 0.025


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

    def verdicts(self) -> dict[str, Verdict]:
        return {axis: difference.verdict if difference else "unproven" for axis, difference in self}


def compare(baseline: list[Trace], candidate: list[Trace], rows: list[Row], info: TaskInfo) -> Comparison:
    members: dict[tuple[str | None, int], list[int]] = defaultdict(list)
    for at, row in enumerate(rows):
        members[row.group, at if row.group is None else 0].append(at)
    groups = list(members.values())
    old_tokens, new_tokens = (np.array([[t.tokens] for t in side], float) for side in (baseline, candidate))
    return Comparison(
        accuracy=_accuracy(marks(baseline), marks(candidate), kinds.get(info.kind).METRICS[info.metric], groups),
        tokens=_judge(*_bootstrap(old_tokens, new_tokens, mean_score, groups), "bootstrap", more_is_better=False),
    )


def _accuracy(old: Marks, new: Marks, metric: Metric, groups: list[list[int]]) -> Difference:
    binary = np.isin([old[:, 0], new[:, 0]], (0, 1)).all()
    if metric is mean_score and binary and len(groups) == len(old):
        wins, losses = int((new[:, 0] > old[:, 0]).sum()), int((new[:, 0] < old[:, 0]).sum())
        return _judge((wins - losses) / len(old), *paired_interval(wins, losses, len(old)), "exact")
    estimate, low, high = _bootstrap(old, new, metric, groups)
    # Resampling cannot show a disagreement that the sample missed; this share of the rows could hold one.
    unseen = 1 - _TAIL ** (1 / len(groups))
    return _judge(estimate, max(-1, min(low, estimate - unseen)), min(1, max(high, estimate + unseen)), "bootstrap")


def _bootstrap(old: Marks, new: Marks, metric: Metric, groups: list[list[int]]) -> tuple[float, float, float]:
    """A percentile interval over groups. It runs narrow on small samples, so it is stretched to
    zero unless a permutation test, which keeps its level at any size, also finds a difference."""
    random = np.random.default_rng(0)
    estimate = metric(new) - metric(old)
    group_of = np.empty(len(old), int)
    for number, group in enumerate(groups):
        group_of[group] = number
    resampled, as_large = [], 1
    for _ in range(_RESAMPLES):
        times = np.bincount(random.integers(len(groups), size=len(groups)), minlength=len(groups))
        drawn = np.repeat(np.arange(len(old)), times[group_of])
        resampled.append(metric(new[drawn]) - metric(old[drawn]))
        swap = (random.random(len(groups)) < 0.5)[group_of, None]
        by_chance = metric(np.where(swap, old, new)) - metric(np.where(swap, new, old))
        as_large += abs(by_chance) >= abs(estimate) - 1e-12
    low, high = np.quantile(resampled, [_TAIL, 1 - _TAIL])
    if as_large / (_RESAMPLES + 1) > 2 * _TAIL:
        low, high = min(low, 0), max(high, 0)
    return estimate, float(low), float(high)


def _judge(
    estimate: float, low: float, high: float, method: Literal["exact", "bootstrap"], more_is_better: bool = True
) -> Difference:
    worst, best = (low, high) if more_is_better else (-high, -low)
    verdict: Verdict = "better" if worst > 0 else "worse" if best < 0 else "unproven"
    return Difference(estimate=estimate, low=low, high=high, verdict=verdict, worst_loss=max(0, -worst), method=method)
