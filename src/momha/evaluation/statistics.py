"""One harness's figures, and the paired comparison of two, with an interval and a verdict an axis."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import BaseModel

from momha.data.task import Row, TaskInfo, part_of
from momha.evaluation.intervals import Floats, Spread, by_group, groups_of, numbered, paired_interval, usual_size
from momha.evaluation.scoring import Axis, accuracy_axis, safety_axis
from momha.evaluation.traces import Trace
from momha.kinds.metrics import exact_share, mean_score, stakes, swings

Verdict = Literal["better", "worse", "unproven"]
Axes = list[Axis]  # One for each data set. The figure is their mean.


class Difference(BaseModel):
    """A candidate's figure less the baseline's, with its 95% interval. `worst_loss` is the interval's bad end."""

    estimate: float
    low: float
    high: float
    verdict: Verdict
    worst_loss: float
    method: Literal["exact", "bootstrap"]


class Comparison(BaseModel):
    """A candidate's difference from the baseline on each axis that was measured."""

    accuracy: Difference
    safety: Difference | None = None
    tokens: Difference
    usd: Difference | None = None  # With dollars as the cost axis, or where the models' prices differ.

    def verdicts(self) -> dict[str, Verdict]:
        """Return the verdict by axis. Safety that was not measured is unproven."""
        return {axis: found.verdict if found else "unproven" for axis, found in self if found or axis != "usd"}


def compare(
    baseline: list[Trace], candidate: list[Trace], rows: list[Row], info: TaskInfo, dollars: bool = False
) -> Comparison:
    """Compare two harnesses on the same rows.

    Dollars are compared if they are the cost axis or `dollars` asks for it, and every trace has a price.
    """
    old, new, groups = axes_of(baseline, info), axes_of(candidate, info), groups_of(rows)
    own = places_of(old["accuracy"])

    def cost(of: Callable[[Trace], float]) -> Difference:
        more = np.array([of(candidate[at]) - of(baseline[at]) for at in own], np.float64)
        spread = amount_gain(more, [groups[at] for at in own])
        return _difference(spread.value, *spread.interval(), "bootstrap", more_is_better=False)

    is_priced = all(trace.usd is not None for trace in (*baseline, *candidate))
    return Comparison(
        accuracy=_quality(old["accuracy"], new["accuracy"], groups),
        safety=_quality(old["safety"], new["safety"], groups) if "safety" in old and "safety" in new else None,
        tokens=cost(lambda trace: trace.tokens),
        usd=cost(lambda trace: trace.usd or 0) if is_priced and (dollars or info.cost == "usd") else None,
    )


def smallest_provable_gain(rows: list[Row]) -> float | None:
    """Return the smallest gain in plain accuracy that these test rows could show, or None if they could show none.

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
    while most < len(names) and not is_shown(most):  # Few usually do, and many are slow to test.
        most *= 2
    least = bisect_left(range(min(most, len(names)) + 1), True, key=is_shown)
    return float((ranks < least).mean()) if least <= len(names) else None


def spreads_of(traces: list[Trace], rows: list[Row], info: TaskInfo) -> dict[str, Spread]:
    """Return one harness's own figures on one data set, by axis. Safety is there only if it was measured."""
    groups, accuracy, safety = groups_by_content(rows), accuracy_axis(traces, info), safety_axis(traces)
    tokens = np.array([traces[at].tokens for at in accuracy.places], np.float64)
    found = {"accuracy": _share(accuracy, groups), "tokens": _amount(tokens, [groups[at] for at in accuracy.places])}
    return found | ({"safety": _share(safety, groups)} if safety else {})


def gains_of(old: list[Trace], new: list[Trace], groups: Sequence[Hashable], info: TaskInfo) -> dict[str, Spread]:
    """Return one harness's figures less another's, by axis. `groups` has one for each trace."""
    was, now = axes_of(old, info), axes_of(new, info)
    own = places_of(was["accuracy"])
    more = np.array([new[at].tokens - old[at].tokens for at in own], np.float64)
    scores = {axis: score_gain(was[axis], now[axis], groups) for axis in was}
    return scores | {"tokens": amount_gain(more, [groups[at] for at in own])}


def axes_of(traces: Sequence[Trace], info: TaskInfo) -> dict[str, Axes]:
    """Return accuracy, and safety if it was measured."""
    accuracy = []
    for part in info.each_part():
        places = [at for at, trace in enumerate(traces) if not info.parts or part_of(trace.row) == part.name]
        if places and (axis := accuracy_axis([traces[at] for at in places], part)).places:
            accuracy.append(replace(axis, places=[places[at] for at in axis.places]))
    safety = safety_axis(traces)
    return {"accuracy": accuracy, "safety": [safety]} if safety else {"accuracy": accuracy}


def places_of(axes: Axes) -> list[int]:
    """Return the places of the traces that count on these axes."""
    return [at for axis in axes for at in axis.places]


def row_stakes(axes: Axes) -> Floats:
    """Return how far the figure moves between each row being wrong and being right."""
    return np.concatenate([stakes(axis.metric, axis.marks) for axis in axes]) / len(axes)


def score_gain(old: Axes, new: Axes, groups: Sequence[Hashable], least_stake: float = 0) -> Spread:
    """Return the gain in accuracy or in safety. `groups` has one for each trace.

    The unseen group has the usual stake, or `least_stake`, so a rare label or a large group widens the interval. Of
    that stake it changes the share that the changed groups did, counting one more that changed wholly.
    """
    pairs = list(zip(old, new, strict=True))
    value = sum(now.value - was.value for was, now in pairs) / len(pairs)
    there = np.concatenate([swings(was.metric, was.marks, now.marks) for was, now in pairs])
    back = np.concatenate([swings(was.metric, now.marks, was.marks) for was, now in pairs])
    by_row = np.column_stack([(there - back) / (2 * len(pairs)), (row_stakes(old) + row_stakes(new)) / 2])
    if not by_row[:, 1].any():  # A harmonic mean of two zeros, which no single row can move.
        by_row[:, 1] = 1 / len(by_row)
    names, tallies = by_group((groups[at] for at in places_of(old)), by_row)
    changes, at_stake = tallies.T
    stake = max(usual_size(at_stake), least_stake)
    share = (np.abs(changes).sum() + stake) / (at_stake[changes != 0].sum() + stake)
    return _spread(value, names, changes, at_stake, stake, min(share, 1) * stake)


def amount_gain(more: Floats, groups: Sequence[Hashable]) -> Spread:
    """Return the mean of differences that have no bounds, such as those in tokens."""
    names, tallies = by_group(groups, np.column_stack([more, np.ones(len(more))]) / len(more))
    changes, sizes = tallies.T
    spread = _spread(float(more.mean()), names, changes, sizes, usual_size(sizes), usual_size(np.abs(changes)))
    pull = max(spread.down, spread.up)
    return replace(spread, down=pull, up=pull)


def groups_by_content(rows: list[Row]) -> list[Hashable]:
    """Return each row's group, under a name that is the same in any data set that has it.

    So scoring the same rows again, or on a further model, is no further evidence about them.
    """
    groups, names = groups_of(rows), dict[Hashable, str]()
    for group, row in zip(groups, rows, strict=True):
        names[group] = min(names.get(group, row.content), row.content)
    return [names[group] for group in groups]


def _quality(old: Axes, new: Axes, groups: Sequence[Hashable]) -> Difference:
    was, now, metric = old[0].marks[:, 0], new[0].marks[:, 0], old[0].metric
    is_right_or_wrong = metric is exact_share or (metric is mean_score and np.isin([was, now], (0, 1)).all())
    if is_right_or_wrong and len(old) == 1 and len({groups[at] for at in old[0].places}) == len(was):
        wins, losses = int(((now == 1) & (was != 1)).sum()), int(((was == 1) & (now != 1)).sum())
        return _difference((wins - losses) / len(was), *paired_interval(wins, losses, len(was)), "exact")
    spread = score_gain(old, new, groups)
    low, high = spread.interval()
    return _difference(spread.value, max(-1, low), min(1, high), "bootstrap")


def _difference(
    estimate: float, low: float, high: float, method: Literal["exact", "bootstrap"], more_is_better: bool = True
) -> Difference:
    worst, best = (low, high) if more_is_better else (-high, -low)
    verdict: Verdict = "better" if worst > 0 else "worse" if best < 0 else "unproven"
    return Difference(estimate=estimate, low=low, high=high, verdict=verdict, worst_loss=max(0, -worst), method=method)


def _spread(
    value: float, groups: list[Hashable], changes: Floats, weights: Floats, weight: float, change: float
) -> Spread:
    """Return a gain's spread.

    The unseen group has this `weight`. It moves by `change`, or as far as those seen to move its way usually did.
    """
    loss, win = (max(change, usual_size(np.maximum(way * changes, 0))) for way in (-1, 1))
    total, shares, unseen = changes.sum(), weights / weights.sum(), weight / weights.sum()
    tallies = np.column_stack([changes - shares * total, shares])
    return Spread(value, groups, tallies, unseen, max(loss + unseen * total, 0), max(win - unseen * total, 0))


def _share(axis: Axis, groups: Sequence[Hashable]) -> Spread:
    """Return a score's spread. The unseen group is wholly wrong or wholly right, so 10 of 10 is no certainty."""
    own, value = [groups[at] for at in axis.places], axis.value
    at_stake = stakes(axis.metric, axis.marks)
    if not at_stake.any():
        at_stake = np.full(len(own), 1 / len(own))
    names, tallies = by_group(own, np.column_stack([at_stake * (axis.marks[:, 0] - value), at_stake]))
    if axis.metric is not mean_score and len(names) > 1:
        tallies[:, 0] = _jackknife(axis, own)
    stake, whole = usual_size(tallies[:, 1]), at_stake.sum()
    return Spread(value, names, tallies / [1, whole], stake / whole, stake * value, stake * (1 - value))


def _amount(amounts: Floats, groups: Sequence[Hashable]) -> Spread:
    value = float(amounts.mean())
    names, sums = by_group(groups, np.column_stack([amounts, np.ones(len(amounts))]) / len(amounts))
    parts, sizes = sums.T
    pull = usual_size(parts)
    return Spread(value, names, np.column_stack([parts - sizes * value, sizes]), usual_size(sizes), pull, pull)


def _jackknife(axis: Axis, groups: Sequence[Hashable]) -> Floats:
    """Return each group's pull on the figure, found by leaving it out."""
    names, numbers = numbered(groups)
    known: dict[bytes, float] = {}
    without = np.zeros(len(names))
    for number in range(len(names)):
        inside = numbers == number
        if (marks := axis.marks[inside].tobytes()) not in known:
            known[marks] = axis.metric(axis.marks[~inside])
        without[number] = known[marks]
    return np.asarray((without.mean() - without) * (1 - 1 / len(names)))
