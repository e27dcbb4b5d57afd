"""Intervals for figures on several models and data sets: a multiplier bootstrap, clustered by group and by model.

A group has the same random weights wherever it is scored. So harnesses are paired by example, and scoring the same
rows on a further model is no further evidence about the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean, stdev

import numpy as np

from momha.evaluation.bootstrap import DRAWS, clusters, outer_ends, swings
from momha.evaluation.exact import Floats
from momha.evaluation.records import Trace
from momha.evaluation.scoring import Axis, accuracy_axis, safety_axis
from momha.tasks.metrics import extremes, mean_score
from momha.tasks.task import Row, TaskInfo

_UNSEEN, _FEW_GROUPS, _MODELS = "0", "1", "2"  # Seeds.


@dataclass(frozen=True)
class Spread:
    """A figure and its bootstrap errors, which are None if it rests on one group.

    `down` and `up` are the most that one group could move it. Each end allows for one such group that the sample
    missed, so that 10 right of 10 is no certainty.
    """

    value: float
    errors: Floats | None
    down: float = 0
    up: float = 0

    def __sub__(self, other: "Spread") -> "Spread":
        errors = None if self.errors is None or other.errors is None else self.errors - other.errors
        return Spread(self.value - other.value, errors, max(self.down, other.up), max(self.up, other.down))

    def ends(self, least: float, most: float) -> tuple[float, float] | tuple[None, None]:
        if self.errors is None:
            return None, None
        drawn = self.value + self.errors

        def towards(bound: float, reach: float) -> Floats:
            unseen = reach * _weights(_UNSEEN)
            return (drawn + bound * unseen) / (1 + unseen) if reach else drawn

        low, high = outer_ends(towards(least, self.down), towards(most, self.up))
        return max(least, min(low, self.value)), min(most, max(high, self.value))


def spreads_of(traces: list[Trace], rows: list[Row], info: TaskInfo) -> dict[str, Spread]:
    """By axis. Safety is there only if it was measured."""
    accuracy, safety = accuracy_axis(traces, info), safety_axis(traces)
    tokens = np.array([[traces[at].tokens] for at in accuracy.places], np.float64)
    found = {"accuracy": _share(accuracy, rows), "tokens": _amount(Axis(accuracy.places, tokens, mean_score), rows)}
    return found | ({"safety": _share(safety, rows)} if safety else {})


def over_models(by_model: Sequence[Sequence[Spread]]) -> Spread:
    """The mean of each model's cells, and then of the models.

    Resampling two or three models would show far less spread than there is, so theirs is drawn from Student's t.
    """
    models = [_mean(cells) for cells in by_model]
    whole = _mean(models)
    if len(models) == 1 or whole.errors is None:
        return whole
    scale = stdev(model.value for model in models) / len(models) ** 0.5
    between = scale * _random(_MODELS).standard_t(len(models) - 1, DRAWS // 2)
    return Spread(whole.value, whole.errors + np.concatenate([between, -between]), whole.down, whole.up)


def _mean(spreads: Sequence[Spread]) -> Spread:
    known = [each.errors for each in spreads if each.errors is not None]
    errors = np.mean(known, axis=0) if len(known) == len(spreads) else None
    value, down, up = map(fmean, zip(*((each.value, each.down, each.up) for each in spreads), strict=True))
    return Spread(value, errors, down, up)


def _share(axis: Axis, rows: list[Row]) -> Spread:
    groups = _groups(axis, rows)
    up, down = (swings(axis.metric, axis.marks, extreme, groups.values()) for extreme in extremes(axis.marks))
    return Spread(axis.value, _errors(axis, groups), max(-float(down.min()), 0), max(float(up.max()), 0))


def _amount(axis: Axis, rows: list[Row]) -> Spread:
    """It has no bounds to allow for, so with few groups it is widened as Student's t is."""
    groups = _groups(axis, rows)
    if (errors := _errors(axis, groups)) is not None:
        errors *= np.sqrt(len(groups) / _random(_FEW_GROUPS).chisquare(len(groups) - 1, DRAWS))
    return Spread(axis.value, errors)


def _groups(axis: Axis, rows: list[Row]) -> dict[str, list[int]]:
    """Each is named by its content, which is the same in any data set that has it."""
    own = [rows[at] for at in axis.places]
    return {min(own[at].content for at in group): group for group in clusters(own)}


def _errors(axis: Axis, groups: dict[str, list[int]]) -> Floats | None:
    """A group's part in the figure is found by leaving it out, which suits any metric."""
    if len(groups) < 2:
        return None
    without = np.array([axis.metric(np.delete(axis.marks, group, axis=0)) for group in groups.values()])
    errors = np.zeros(DRAWS)
    for name, part in zip(groups, (without.mean() - without) * (1 - 1 / len(groups)), strict=True):
        errors += part * (_weights(name) - 1)
    return errors


@lru_cache(maxsize=1024)
def _weights(name: str) -> Floats:
    return _random(name).exponential(size=DRAWS)


def _random(name: str) -> np.random.Generator:
    return np.random.default_rng(int(name, 16))
