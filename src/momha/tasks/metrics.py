"""Metrics over marks: an array with one row an example, which statistics can resample."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from momha.kit import normalise

# With labels the columns are score, the target's number and the prediction's number.
# Otherwise they are score, and the items right, wanted and given.
Marks = NDArray[np.float64]
Metric = Callable[[Marks], float]


def to_marks(scores: Sequence[float], targets: Sequence[str], predictions: Sequence[object]) -> Marks:
    """A prediction that is no row's target gets the number after the last label."""
    numbers = {label: at for at, label in enumerate(sorted(set(map(normalise, targets))))}
    wanted = [numbers[normalise(target)] for target in targets]
    given = [len(numbers) if p is None else numbers.get(normalise(p), len(numbers)) for p in predictions]
    return np.column_stack([scores, wanted, given]).astype(np.float64)


def extremes(marks: Marks) -> tuple[Marks, Marks]:
    """The same rows with every answer right, and with every answer wrong."""
    if marks.shape[1] == 4:
        wanted, ones = marks[:, 2], np.ones(len(marks))
        return np.column_stack([ones, wanted, wanted, wanted]), np.column_stack(
            [0 * ones, 0 * ones, wanted, wanted + 1]
        )
    targets = marks[:, 1]
    ones, others = np.ones_like(targets), (targets + 1) % max(targets.max() + 1, 2)
    return np.column_stack([ones, targets, targets]), np.column_stack([0 * ones, targets, others])


def mean_score(marks: Marks) -> float:
    return float(marks[:, 0].mean())


def exact_share(marks: Marks) -> float:
    """The rows that are wholly right."""
    return float((marks[:, 0] == 1).mean())


def micro_f1(marks: Marks) -> float:
    """With nothing to find and nothing found, it is the mean score."""
    _, right, wanted, given = marks.sum(axis=0)
    return float(2 * right / (wanted + given)) if wanted + given else mean_score(marks)


def balanced_accuracy(marks: Marks) -> float:
    right, actual, _ = _per_label(marks)
    return float((right / actual).mean())


def harmonic_mean(marks: Marks) -> float:
    """Of the mean score of each label: 0 if any one is never right."""
    right, actual, _ = _per_label(marks)
    return float(len(right) / (actual / right).sum()) if right.all() else 0.0


def macro_f1(marks: Marks) -> float:
    right, actual, predicted = _per_label(marks)
    return float((2 * right / (actual + predicted)).mean())


def _per_label(marks: Marks) -> list[Marks]:
    """Counts for each label that is some row's target."""
    targets, predictions = marks[:, 1].astype(int), marks[:, 2].astype(int)
    size = max(targets.max(), predictions.max()) + 1
    counts = np.bincount(targets, marks[:, 0], size), *(np.bincount(c, minlength=size) for c in (targets, predictions))
    return [count[counts[1] > 0].astype(np.float64) for count in counts]
