"""A classifier's weights where a table of every term by every label would be too large."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from momha.kit.arrays import batches, ranges, run_bounds, tally
from momha.kit.tfidf import Vectors

_COMMON_SHARE = 1 / 12  # A term seen with more of the labels is quicker to read as a whole row.
_MOST_COMMON_WEIGHTS = 2**24
_AT_ONCE = 2**20
_READ_AT_ONCE = 2**16  # So few stay in the cache, and BLAS starts no threads, which crawl on a busy machine.
_DRAWS = np.arange(24, dtype=np.float32)


class SparseWeights:
    """A common term has a weight for every label. Any other has one only for the labels that it was seen with."""

    def __init__(self, vectors: Vectors, answers: Sequence[int], size: int, labels: int) -> None:
        terms, seen_with = _seen_together(vectors, np.array(answers), labels)
        self.lengths = tally(terms, size)
        widest = np.argsort(-self.lengths, kind="stable")[: _MOST_COMMON_WEIGHTS // labels]
        common = widest[self.lengths[widest] > labels * _COMMON_SHARE]
        self.common_row = np.full(size, -1, np.int32)
        self.common_row[common] = np.arange(len(common))
        self.common = np.zeros((len(common), labels), np.float32)
        self.lengths[common] = 0
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.labels = seen_with[self.common_row[terms] < 0]
        self.others = np.zeros(len(self.labels), np.float32)

    def of(self, terms: NDArray[np.int32], values: NDArray[np.float32]) -> "_TextsWeights":
        return _TextsWeights(self, terms, values)


class _TextsWeights:
    """Those that one text's terms have."""

    def __init__(self, weights: SparseWeights, terms: NDArray[np.int32], values: NDArray[np.float32]) -> None:
        self._weights = weights
        rows, lengths = weights.common_row.take(terms), weights.lengths.take(terms)
        is_common = rows >= 0
        self._rows, self._common_values = rows[is_common], values[is_common]
        self._places, self._values = ranges(weights.starts.take(terms), lengths), values.repeat(lengths)
        self._labels = weights.labels.take(self._places).astype(np.intp)
        self._others = weights.others.take(self._places)

    def odds(self) -> NDArray[np.float32]:
        common = self._weights.common
        odds, step = np.zeros(common.shape[1], np.float32), _READ_AT_ONCE // common.shape[1] + 1
        for at in range(0, len(self._rows), step):
            odds += self._common_values[at : at + step] @ common.take(self._rows[at : at + step], axis=0)
        np.add.at(odds, self._labels, self._others * self._values)
        return odds

    def correct(self, error: NDArray[np.float32], answer: int, offset: float) -> None:
        """Take the error off the weights.

        Writing whole rows is slow, so common terms learn from a systematic sample of the wrong labels, which starts
        at `offset`, between 0 and 1. The likeliest few alone would cost a point of accuracy.
        """
        self._weights.others[self._places] = self._others - self._values * error.take(self._labels)
        totals = np.maximum(error, 0).cumsum()
        drawn = totals[:-1].searchsorted((_DRAWS + np.float32(offset)) * (totals[-1] / len(_DRAWS)))
        bounds = run_bounds(drawn)
        sampled = np.diff(bounds).astype(np.float32) * (totals[-1] / len(_DRAWS))
        self._weights.common[self._rows[:, None], drawn[bounds[:-1]]] -= self._common_values[:, None] * sampled
        self._weights.common[self._rows, answer] -= self._common_values * error[answer]


def _seen_together(
    vectors: Vectors, answers: NDArray[np.intp], labels: int
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Each term and label that a row has together, once, in the order of the terms."""
    terms, _, bounds = vectors
    starts, lengths, by_label = np.array(bounds[:-1]), np.diff(bounds), np.argsort(answers)
    firsts = np.concatenate([[0], np.cumsum(tally(answers, labels))])
    parts = []
    for batch in batches(np.add.reduceat(lengths[by_label], firsts[:-1]), _AT_ONCE):
        rows = by_label[firsts[batch.start] : firsts[batch.stop]]
        keys = terms[ranges(starts[rows], lengths[rows])].astype(np.int64) << 32 | answers[rows].repeat(lengths[rows])
        keys.sort()
        parts.append(keys[run_bounds(keys)[:-1]])
    keys = np.concatenate(parts)
    del parts
    keys.sort()
    return (keys >> 32).astype(np.int32), keys.astype(np.int32)
