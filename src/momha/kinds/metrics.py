"""Metrics over marks: an array with one row an example, and each row's effect on them."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from momha.kit import normalise

# With labels the columns are score, the target's number and the prediction's number.
# Otherwise they are score, and the items right, wanted and given.
Marks = NDArray[np.float64]
Metric = Callable[[Marks], float]


def to_marks(scores: Sequence[float], targets: Sequence[str], predictions: Sequence[object]) -> Marks:
    """Return the marks of labelled rows. A prediction that is no row's target gets the number after the last label."""
    plain = {target: normalise(target) for target in set(targets)}
    numbers = {label: at for at, label in enumerate(sorted(set(plain.values())))}

    def number_of(prediction: object) -> int:
        if isinstance(prediction, str) and prediction in plain:
            return numbers[plain[prediction]]
        return len(numbers) if prediction is None else numbers.get(normalise(prediction), len(numbers))

    wanted, given = [numbers[plain[target]] for target in targets], list(map(number_of, predictions))
    return np.column_stack([scores, wanted, given]).astype(np.float64)


def extremes(marks: Marks) -> tuple[Marks, Marks]:
    """Return the same rows with every answer right, and with every answer wrong."""
    if marks.shape[1] == 4:
        wanted, ones = marks[:, 2], np.ones(len(marks))
        return np.column_stack([ones, wanted, wanted, wanted]), np.column_stack(
            [0 * ones, 0 * ones, wanted, wanted + 1]
        )
    targets = marks[:, 1]
    ones, others = np.ones_like(targets), (targets + 1) % max(targets.max() + 1, 2)
    return np.column_stack([ones, targets, targets]), np.column_stack([0 * ones, targets, others])


def mean_score(marks: Marks) -> float:
    """Return the rows' mean score."""
    return float(marks[:, 0].mean())


def exact_share(marks: Marks) -> float:
    """Return the share of rows that are wholly right."""
    return float((marks[:, 0] == 1).mean())


def micro_f1(marks: Marks) -> float:
    """Return the F1 over all rows' items. With nothing to find and nothing found, it is the mean score."""
    _, right, wanted, given = marks.sum(axis=0)
    return float(2 * right / (wanted + given)) if wanted + given else mean_score(marks)


def balanced_accuracy(marks: Marks) -> float:
    """Return the mean of each label's mean score."""
    right, actual, _ = _per_label(marks)
    return float((right / actual).mean())


def harmonic_mean(marks: Marks) -> float:
    """Return the harmonic mean of each label's mean score: 0 if any one is never right."""
    right, actual, _ = _per_label(marks)
    return float(len(right) / (actual / right).sum()) if right.all() else 0.0


def macro_f1(marks: Marks) -> float:
    """Return the mean of each label's F1."""
    right, actual, predicted = _per_label(marks)
    return float((2 * right / (actual + predicted)).mean())


def stakes(metric: Metric, marks: Marks) -> Marks:
    """Return how far the metric moves between one row at a time being wrong and being right."""
    right, wrong = extremes(marks)
    return np.abs(swings(metric, marks, right) - swings(metric, marks, wrong))


def swings(metric: Metric, base: Marks, other: Marks) -> Marks:
    """Return how far the metric moves when one row at a time has its marks from `other`.

    The metrics whose rows can all differ have a formula, as trying each row would take quadratic time.
    """
    gained = other[:, 0] - base[:, 0]
    if metric is mean_score:
        return gained / len(base)
    if metric is exact_share:
        return np.asarray(np.floor(other[:, 0]) - np.floor(base[:, 0]), np.float64) / len(base)
    if metric is balanced_accuracy:
        targets = base[:, 1].astype(int)
        actual = np.bincount(targets)
        return np.asarray(gained / (actual[targets] * np.count_nonzero(actual)))
    if metric is macro_f1:
        return _macro_f1_swings(base, other)
    _, examples, sorts = np.unique(np.hstack([base, other]), axis=0, return_index=True, return_inverse=True)
    before, changed, moves = metric(base), base.copy(), np.zeros(len(examples))
    for sort, at in enumerate(examples):
        changed[at] = other[at]
        moves[sort] = metric(changed) - before
        changed[at] = base[at]
    return moves[sorts.ravel()]


def _macro_f1_swings(base: Marks, other: Marks) -> Marks:
    """Return macro-F1's swings. A row touches up to three labels: its target, and its two predictions."""
    targets, was, now = (column.astype(int) for column in (base[:, 1], base[:, 2], other[:, 2]))
    right, actual, predicted = _counts(base, size=now.max() + 1)

    def moved(labels: NDArray[np.int64], gained: Marks | float) -> Marks:
        size = actual[labels] + predicted[labels]
        after = (right[labels] + gained) / np.maximum(size + (now == labels) - (was == labels), 1)
        return np.asarray(2 * (after - right[labels] / np.maximum(size, 1)))

    others = sum(np.where(labels == targets, 0, moved(labels, 0)) for labels in (was, now))
    return np.asarray((moved(targets, other[:, 0] - base[:, 0]) + others) / np.count_nonzero(actual))


def _per_label(marks: Marks) -> list[Marks]:
    """Return the counts of each label that is some row's target."""
    counts = _counts(marks)
    return [count[counts[1] > 0] for count in counts]


def _counts(marks: Marks, size: int = 0) -> list[Marks]:
    """Return how often each label is right, the target, and predicted."""
    targets, predictions = marks[:, 1].astype(int), marks[:, 2].astype(int)
    size = max(targets.max() + 1, predictions.max() + 1, size)
    counts = np.bincount(targets, marks[:, 0], size), *(np.bincount(c, minlength=size) for c in (targets, predictions))
    return [count.astype(np.float64) for count in counts]
