"""The one resampler: Rubin's Bayesian bootstrap over groups of rows, with one group more than was seen.

Each draw gives every group an exponential weight. A sample can miss a rare outcome, so an interval's low end counts a
further group that went badly, and its high end one that went well. For a share of single rows that is the
Clopper-Pearson interval, and for wins against losses it is McNemar's exact test.
"""

from collections.abc import Callable

import numpy as np

from momha.evaluation.exact import Floats

_FEWEST_DRAWS, _MOST_DRAWS = 4_000, 20_000
_WEIGHTS_AT_ONCE = 200_000


def resample(groups: Floats, bad: Floats, good: Floats, statistic: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
    """Draws of a statistic of the groups' summed tallies: with the `bad` group added, and with the `good` one.

    `groups` has a line of tallies for each. The draws are seeded, and do not depend on the order of the lines.
    """
    alike, counts = np.unique(groups, axis=0, return_counts=True)
    at_once = max(_WEIGHTS_AT_ONCE // len(alike), 1)
    draws = min(max(at_once, _FEWEST_DRAWS), _MOST_DRAWS)
    random = np.random.default_rng(0)
    unseen = random.exponential(size=(draws, 1))
    # A sum of exponential weights is one gamma weight.
    sizes = (min(at_once, draws - done) for done in range(0, draws, at_once))
    sums = np.concatenate([random.standard_gamma(counts, size=(size, len(counts))) @ alike for size in sizes])
    return statistic(sums + unseen * bad), statistic(sums + unseen * good)


def outer_ends(worse: Floats, better: Floats, tail: float) -> tuple[float, float]:
    """The low end of the first draws, and the high end of the second."""
    return float(np.quantile(worse, tail)), float(np.quantile(better, 1 - tail))
