"""One harness's figures less another's on the same rows, as spreads."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from momha.evaluation.exact import Floats
from momha.evaluation.records import Trace
from momha.evaluation.scoring import Axis, accuracy_axis, safety_axis
from momha.evaluation.spreads import Spread, by_group, usual_size
from momha.tasks.metrics import stakes, swings
from momha.tasks.task import TaskInfo, part_of

Axes = list[Axis]  # One for each data set. The figure is their mean.


def gains_of(old: list[Trace], new: list[Trace], groups: Sequence[Hashable], info: TaskInfo) -> dict[str, Spread]:
    """By axis. Safety is there only if it was measured. `groups` has one for each trace."""
    was, now = axes_of(old, info), axes_of(new, info)
    own = places_of(was["accuracy"])
    more = np.array([new[at].tokens - old[at].tokens for at in own], np.float64)
    scores = {axis: score_gain(was[axis], now[axis], groups) for axis in was}
    return scores | {"tokens": amount_gain(more, [groups[at] for at in own])}


def axes_of(traces: Sequence[Trace], info: TaskInfo) -> dict[str, Axes]:
    """Accuracy, and safety if it was measured."""
    accuracy = []
    for part in info.each_part():
        places = [at for at, trace in enumerate(traces) if not info.parts or part_of(trace.row) == part.name]
        if places and (axis := accuracy_axis([traces[at] for at in places], part)).places:
            accuracy.append(replace(axis, places=[places[at] for at in axis.places]))
    safety = safety_axis(traces)
    return {"accuracy": accuracy, "safety": [safety]} if safety else {"accuracy": accuracy}


def places_of(axes: Axes) -> list[int]:
    return [at for axis in axes for at in axis.places]


def row_stakes(axes: Axes) -> Floats:
    """How far the figure moves between each row being wrong and being right."""
    return np.concatenate([stakes(axis.metric, axis.marks) for axis in axes]) / len(axes)


def score_gain(old: Axes, new: Axes, groups: Sequence[Hashable], least_stake: float = 0) -> Spread:
    """The gain in accuracy or in safety. `groups` has one for each trace.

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
    """The mean of differences that have no bounds, such as those in tokens."""
    names, tallies = by_group(groups, np.column_stack([more, np.ones(len(more))]) / len(more))
    changes, sizes = tallies.T
    spread = _spread(float(more.mean()), names, changes, sizes, usual_size(sizes), usual_size(np.abs(changes)))
    reach = max(spread.down, spread.up)
    return replace(spread, down=reach, up=reach)


def _spread(
    value: float, groups: list[Hashable], changes: Floats, weights: Floats, weight: float, change: float
) -> Spread:
    """The unseen group has this `weight`. It moves by `change`, or as far as those seen to move its way usually did."""
    loss, win = (max(change, usual_size(np.maximum(way * changes, 0))) for way in (-1, 1))
    total, shares, unseen = changes.sum(), weights / weights.sum(), weight / weights.sum()
    tallies = np.column_stack([changes - shares * total, shares])
    return Spread(value, groups, tallies, unseen, max(loss + unseen * total, 0), max(win - unseen * total, 0))
