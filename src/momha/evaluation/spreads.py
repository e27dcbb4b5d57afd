"""A figure with each group's part in it, from which the bootstrap gives an interval."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from statistics import stdev

import numpy as np
from numpy.typing import NDArray

from momha.evaluation.bootstrap import outer_ends, resample
from momha.evaluation.exact import TAIL, Floats
from momha.tasks.task import Row


@dataclass(frozen=True)
class Spread:
    """Spreads add, subtract and scale. A group of one name is then one group, so a difference is paired.

    `tallies` has a line for each of `groups`: how far it pulls the figure from `value`, and its weight. A group that
    the sample missed has the weight `unseen`, and may pull by `down` or by `up`.
    """

    value: float
    groups: list[Hashable]
    tallies: Floats
    unseen: float
    down: float
    up: float
    between_models: tuple[float, int] | None = None  # The scale of Student's t, and its degrees of freedom.

    def __add__(self, other: "Spread") -> "Spread":
        groups, tallies = by_group(self.groups + other.groups, np.concatenate([self.tallies, other.tallies]))
        unseen = self.unseen + other.unseen
        return Spread(self.value + other.value, groups, tallies, unseen, self.down + other.down, self.up + other.up)

    def __mul__(self, factor: float) -> "Spread":
        down, up = (self.down, self.up) if factor >= 0 else (self.up, self.down)
        tallies = self.tallies * [factor, 1]
        return Spread(factor * self.value, self.groups, tallies, self.unseen, abs(factor) * down, abs(factor) * up)

    def __sub__(self, other: "Spread") -> "Spread":
        return self + other * -1

    @property
    def error(self) -> float:
        """The standard error, with one unseen group that pulls upwards."""
        return math.sqrt((self.tallies[:, 0] ** 2).sum() + self.up**2)

    def interval(self, tail: float = TAIL) -> tuple[float, float]:
        """Each end is wrong about `tail` of the time, or less."""
        whole = self.tallies[:, 1].sum()
        bad, good = np.array([-self.down, self.unseen]), np.array([self.up, self.unseen])
        worse, better = resample(self.tallies, bad, good, lambda sums: self.value + whole * sums[:, 0] / sums[:, 1])
        if self.between_models:
            scale, freedom = self.between_models
            between = scale * np.random.default_rng(1).standard_t(freedom, len(worse))
            worse, better = worse - between, better + between
        low, high = outer_ends(worse, better, tail)
        return min(low, self.value), max(high, self.value)

    def ends(self, least: float, most: float) -> tuple[float, float] | tuple[None, None]:
        """The 95% interval within the figure's range. One group gives none."""
        if len(self.groups) < 2:
            return None, None
        low, high = self.interval()
        return max(least, low), min(most, high)


def groups_of(rows: Iterable[Row]) -> list[Hashable]:
    """Each row's group. A row without one is a group by itself."""
    return [at if row.group is None else row.group for at, row in enumerate(rows)]


def numbered(groups: Iterable[Hashable]) -> tuple[list[Hashable], NDArray[np.int64]]:
    """The distinct groups, and the place among them of each that was given."""
    places: dict[Hashable, int] = {}
    numbers = np.array([places.setdefault(group, len(places)) for group in groups], np.int64)
    return list(places), numbers


def by_group(groups: Iterable[Hashable], tallies: Floats) -> tuple[list[Hashable], Floats]:
    """The distinct groups, and the sum of each one's lines."""
    names, numbers = numbered(groups)
    return names, np.column_stack([np.bincount(numbers, column) for column in tallies.T])


def usual_size(sizes: Floats) -> float:
    """The mean of sizes, each weighted by itself. For weights that sum to 1, it is 1 / Kish's effective number."""
    return float((sizes**2).sum() / sizes.sum()) if sizes.any() else 0.0


def over_models(by_model: Sequence[Sequence[Spread]]) -> Spread:
    """The mean of each model's cells, and then of the models.

    Resampling two or three models would show far less spread than there is, so theirs is drawn from Student's t.
    """
    models = [_mean(cells) for cells in by_model]
    if len(models) == 1:
        return models[0]
    scale = stdev(model.value for model in models) / math.sqrt(len(models))
    return replace(_mean(models), between_models=(scale, len(models) - 1))


def _mean(spreads: Sequence[Spread]) -> Spread:
    return reduce(add, spreads) * (1 / len(spreads))
