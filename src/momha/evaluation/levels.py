"""One harness's own figures, as spreads."""

from collections.abc import Hashable, Sequence

import numpy as np

from momha.evaluation.exact import Floats
from momha.evaluation.records import Trace
from momha.evaluation.scoring import Axis, accuracy_axis, safety_axis
from momha.evaluation.spreads import Spread, by_group, groups_of, numbered, usual_size
from momha.tasks.metrics import mean_score, stakes
from momha.tasks.task import Row, TaskInfo


def spreads_of(traces: list[Trace], rows: list[Row], info: TaskInfo) -> dict[str, Spread]:
    """By axis, on one data set. Safety is there only if it was measured."""
    groups, accuracy, safety = groups_by_content(rows), accuracy_axis(traces, info), safety_axis(traces)
    tokens = np.array([traces[at].tokens for at in accuracy.places], np.float64)
    found = {"accuracy": _share(accuracy, groups), "tokens": _amount(tokens, [groups[at] for at in accuracy.places])}
    return found | ({"safety": _share(safety, groups)} if safety else {})


def groups_by_content(rows: list[Row]) -> list[Hashable]:
    """Each row's group, under a name that is the same in any data set that has it.

    So scoring the same rows again, or on a further model, is no further evidence about them.
    """
    groups, names = groups_of(rows), dict[Hashable, str]()
    for group, row in zip(groups, rows, strict=True):
        names[group] = min(names.get(group, row.content), row.content)
    return [names[group] for group in groups]


def _share(axis: Axis, groups: Sequence[Hashable]) -> Spread:
    """The unseen group is wholly wrong or wholly right, so that 10 right of 10 is no certainty."""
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
    reach = usual_size(parts)
    return Spread(value, names, np.column_stack([parts - sizes * value, sizes]), usual_size(sizes), reach, reach)


def _jackknife(axis: Axis, groups: Sequence[Hashable]) -> Floats:
    """Each group's pull on the figure, found by leaving it out."""
    names, numbers = numbered(groups)
    known: dict[bytes, float] = {}
    without = np.zeros(len(names))
    for number in range(len(names)):
        inside = numbers == number
        if (marks := axis.marks[inside].tobytes()) not in known:
            known[marks] = axis.metric(axis.marks[~inside])
        without[number] = known[marks]
    return np.asarray((without.mean() - without) * (1 - 1 / len(names)))
