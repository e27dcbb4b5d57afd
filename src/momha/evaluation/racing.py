"""Stopping a candidate once a fully scored one is plainly at least as good on every axis.

Rows come in a seeded random order, and the decision is taken only at fixed lengths of it. So it is the same at any
concurrency, with any cache, and after any interruption.
"""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from momha.base.files import digest
from momha.data.task import TaskInfo, content_of
from momha.evaluation.intervals import Spread, usual_size
from momha.evaluation.objectives import Weights
from momha.evaluation.statistics import axes_of, places_of, row_stakes, score_gain
from momha.evaluation.traces import Trace

_FIRST_LOOK, _LEAST_STEP, _GROWTH, _LAST_LOOK = 10, 5, 1.2, 0.85
Z = 1.64
TOLERANCE = 0.01  # What a stopped candidate may plausibly be ahead by.
SAFE_LEAD = 0.1  # What it is beyond doubt not ahead by.
DOUBT = 0.0015  # At one look. Over all of them, the risk stays under 1%.
_COST_Z, _COST_TOLERANCE = 1.0, 0.05


@dataclass(frozen=True)
class Gap:
    """A candidate's lead over a rival on all rows, as estimated from some."""

    mean: float = 0
    error: float = 0
    spread: Spread | None = field(default=None, compare=False)

    @property
    def most(self) -> float:
        """The lead that it is beyond doubt below, on these rows and on others like them. Infinite if none has run."""
        return self.spread.interval(DOUBT)[1] if self.spread else self.mean + self.error


@dataclass(frozen=True)
class Lead:
    """A candidate's lead over a rival on each axis."""

    accuracy: Gap
    safety: Gap
    cost: Gap
    rival_cost: float

    def quality(self, weights: Weights) -> Gap:
        """Return the lead in accuracy and safety together."""
        mean = self.accuracy.mean + weights.safety * self.safety.mean
        accuracy, safety = self.accuracy.spread, self.safety.spread
        error = math.hypot(self.accuracy.error, weights.safety * self.safety.error if weights.safety else 0)
        spread = accuracy + safety * weights.safety if accuracy and safety else accuracy
        return Gap(mean, error, spread if math.isfinite(error) else None)

    def is_beaten(self, safe_lead: float = SAFE_LEAD) -> bool:
        """Return whether it is ahead on no axis, unlikely to end ahead, and surely not ahead by `safe_lead`."""
        both = self.quality(Weights())
        return (
            max(self.accuracy.mean, self.safety.mean, both.mean + Z * both.error) < TOLERANCE
            and self.cost.mean - _COST_Z * self.cost.error >= -_COST_TOLERANCE * self.rival_cost
            and all(gap.most <= safe_lead for gap in (self.accuracy, self.safety))
        )


def lead(
    traces: Sequence[Trace | None],
    rival: Sequence[Trace],
    info: TaskInfo,
    of_all_rows: bool = True,
    varies: bool = False,
    groups: Sequence[Hashable] | None = None,
) -> Lead:
    """Return a candidate's lead over a rival. `traces` has None for the rows not yet run.

    The errors shrink to nothing as the rows run out. They do not without `of_all_rows`, when they are about rows never
    seen, nor if the model `varies`, as a row that has run is then no certainty. `groups` has each row's; by default
    only a row's trials are one.
    """
    return _Rival(rival, info, groups).lead_of(traces, shrinks=of_all_rows and not varies)


class _Rival:
    """A fully scored candidate, with what every look needs to know of all its rows."""

    def __init__(self, traces: Sequence[Trace], info: TaskInfo, groups: Sequence[Hashable] | None) -> None:
        self._traces, self._info = traces, info
        self._groups = groups or [content_of(each.row) if info.trials > 1 else at for at, each in enumerate(traces)]
        axes = axes_of(traces, info)
        self._places = {name: places_of(axis) for name, axis in axes.items()}
        self._stakes = {name: usual_size(row_stakes(axis)) for name, axis in axes.items()}
        self._costs = {at: self._cost(traces[at]) for at in self._places["accuracy"]}

    def lead_of(self, traces: Sequence[Trace | None], shrinks: bool) -> Lead:
        run = {at: trace for at, trace in enumerate(traces) if trace}
        old, new = axes_of([self._traces[at] for at in run], self._info), axes_of(list(run.values()), self._info)

        def gap(axis: str) -> Gap:
            if axis not in self._places:
                return Gap()
            if not old.get(axis):
                return Gap(0, math.inf)
            share = len(places_of(old[axis])) / len(self._places[axis])
            # The rows so far may lack the weightiest, such as those of a rare label.
            spread = score_gain(old[axis], new[axis], [self._groups[at] for at in run], self._stakes[axis] / share)
            return Gap(spread.value, spread.error * math.sqrt(1 - share if shrinks else 1), spread)

        more = [self._cost(trace) - self._costs[at] for at, trace in run.items() if at in self._costs]
        cost = _cost_gap(more, len(self._costs) if shrinks else math.inf)
        return Lead(gap("accuracy"), gap("safety"), cost, rival_cost=fmean(self._costs.values()))

    def _cost(self, trace: Trace) -> float:
        return (trace.usd or 0) if self._info.cost == "usd" else trace.tokens


def _cost_gap(more: list[float], rows: float) -> Gap:
    if not more:
        return Gap(0, math.inf)
    return Gap(float(np.mean(more)), math.sqrt(np.var(more) / len(more) * (1 - len(more) / rows)))


def looks(rows: int) -> Iterator[int]:
    """Yield the numbers of rows after which a race is decided."""
    size = _FIRST_LOOK
    while size <= _LAST_LOOK * rows:
        yield size
        size = max(size + _LEAST_STEP, round(size * _GROWTH))


class Race:
    """One candidate's race against fully scored ones.

    `rivals` holds their traces, in the rows' order. `varies` and `groups` are as for `lead`.
    """

    def __init__(
        self,
        row_ids: list[str],
        rivals: Mapping[str, list[Trace]],
        info: TaskInfo,
        seed: int,
        varies: bool = False,
        groups: Sequence[Hashable] | None = None,
        safe_lead: float = SAFE_LEAD,
    ) -> None:
        places = range(len(row_ids))
        self._order = sorted(places, key=lambda at: digest([seed, row_ids[at]])) if rivals else list(places)
        self._rivals = {name: _Rival(traces, info, groups) for name, traces in rivals.items()}
        self._varies, self._safe_lead = varies, safe_lead
        self.lost_to: tuple[str, Lead] | None = None

    def waves(self, traces: Sequence[Trace | None]) -> Iterator[list[int]]:
        """Yield the places to fill in `traces` before each look, until the candidate has lost or all are filled."""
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
        leads = ((name, rival.lead_of(so_far, shrinks=not self._varies)) for name, rival in self._rivals.items())
        return next(((name, found) for name, found in leads if found.is_beaten(self._safe_lead)), None)
