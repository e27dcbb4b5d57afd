"""Stopping a candidate once a fully scored one is plainly at least as good on every axis.

Rows come in a seeded random order, and the decision is taken only at fixed lengths of it. So it is the same at any
concurrency, with any cache, and after any interruption.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from momha.base.storage import digest
from momha.evaluation.objectives import Weights
from momha.evaluation.records import Trace
from momha.evaluation.scoring import Axis, accuracy_axis, safety_axis
from momha.tasks.metrics import mean_score
from momha.tasks.task import TaskInfo

_FIRST_LOOK, _LEAST_STEP, _GROWTH, _LAST_LOOK = 10, 5, 1.2, 0.85
Z = 1.64
TOLERANCE = 0.01  # What a stopped candidate may plausibly be ahead by.
_COST_Z, _COST_TOLERANCE = 1.0, 0.05


@dataclass(frozen=True)
class Gap:
    """A candidate's lead over a rival on all rows, as estimated from some."""

    mean: float = 0
    error: float = 0


@dataclass(frozen=True)
class Lead:
    accuracy: Gap
    safety: Gap
    cost: Gap
    rival_cost: float

    def quality(self, weights: Weights) -> Gap:
        mean = self.accuracy.mean + weights.safety * self.safety.mean
        return Gap(mean, math.hypot(self.accuracy.error, weights.safety * self.safety.error))

    @property
    def is_beaten(self) -> bool:
        """It is ahead on no axis so far, and surely not on accuracy and safety together, nor on cost."""
        both = self.quality(Weights())
        return (
            max(self.accuracy.mean, self.safety.mean, both.mean + Z * both.error) < TOLERANCE
            and self.cost.mean - _COST_Z * self.cost.error >= -_COST_TOLERANCE * self.rival_cost
        )


def lead(traces: Sequence[Trace | None], rival: Sequence[Trace], info: TaskInfo, of_all_rows: bool = True) -> Lead:
    """`traces` has None for the rows not yet run. Without `of_all_rows`, the errors are about rows never seen."""
    mixed = [own or other for own, other in zip(traces, rival, strict=True)]

    def gap(old: Axis | None, new: Axis | None) -> Gap:
        if not (old and new):
            return Gap()
        seen = [n for n, at in enumerate(old.places) if traces[at]]
        # One more disagreement is allowed for, or a run of agreements would look certain.
        return gap_of(_swings(old, new, seen), len(old.places) if of_all_rows else math.inf, unseen=1)

    def cost(trace: Trace) -> float:
        return (trace.usd or 0) if info.cost == "usd" else trace.tokens

    old = accuracy_axis(rival, info)
    more = np.array([cost(mixed[at]) - cost(rival[at]) for at in old.places if traces[at]], np.float64)
    return Lead(
        accuracy=gap(old, accuracy_axis(mixed, info)),
        safety=gap(safety_axis(rival), safety_axis(mixed)),
        cost=gap_of(more, len(old.places), unseen=0),
        rival_cost=sum(cost(rival[at]) for at in old.places) / len(old.places),
    )


def _swings(old: Axis, new: Axis, seen: list[int]) -> NDArray[np.float64]:
    """What each row's change does to the metric, on the scale where the mean over all rows is the whole change."""
    if old.metric is mean_score:
        return new.marks[seen, 0] - old.marks[seen, 0]
    before, marks, swings = old.value, old.marks.copy(), np.zeros(len(seen))
    for n, at in enumerate(seen):
        if (marks[at] != new.marks[at]).any():
            marks[at] = new.marks[at]
            swings[n] = len(marks) * (old.metric(marks) - before)
            marks[at] = old.marks[at]
    return swings


def gap_of(sample: NDArray[np.float64], population: float, unseen: float) -> Gap:
    if not (size := len(sample)):
        return Gap(0, math.inf)
    variance = (((sample - sample.mean()) ** 2).sum() + unseen) / size
    return Gap(float(sample.mean()), math.sqrt(variance / size * (1 - size / population)))


def looks(rows: int) -> Iterator[int]:
    size = _FIRST_LOOK
    while size <= _LAST_LOOK * rows:
        yield size
        size = max(size + _LEAST_STEP, round(size * _GROWTH))


class Race:
    """`rivals` holds fully scored candidates' traces, in the rows' order."""

    def __init__(self, row_ids: list[str], rivals: Mapping[str, list[Trace]], info: TaskInfo, seed: int) -> None:
        places = range(len(row_ids))
        self._order = sorted(places, key=lambda at: digest([seed, row_ids[at]])) if rivals else list(places)
        self._rivals, self._info = rivals, info
        self.lost_to: tuple[str, Lead] | None = None

    def waves(self, traces: Sequence[Trace | None]) -> Iterator[list[int]]:
        """The places to fill in `traces` before the next look."""
        for size in looks(len(self._order)) if self._rivals else ():
            yield self._order[:size]
            if lost_to := self._look(traces, set(self._order[:size])):
                self.lost_to = lost_to
                return
        yield self._order

    def _look(self, traces: Sequence[Trace | None], run: set[int]) -> tuple[str, Lead] | None:
        so_far = [trace if at in run else None for at, trace in enumerate(traces)]
        if not any(trace.tokens or trace.judge_tokens for trace in so_far if trace):
            return None  # It costs nothing to finish.
        leads = ((name, lead(so_far, rival, self._info)) for name, rival in self._rivals.items())
        return next(((name, found) for name, found in leads if found.is_beaten), None)
