"""For each term, the rows that hold it, laid out so that a query reads little memory."""

import numpy as np
from numpy.typing import NDArray

from momha.kit.tfidf import Vector

# A term in more than this share of the rows is quicker to add as a whole column, zeros and all.
_COMMON_SHARE, _FEWEST_HOLDERS = 1 / 8, 100


class Postings:
    def __init__(self, terms: NDArray[np.int32], weights: NDArray[np.float32], bounds: list[int], size: int) -> None:
        self._count = len(bounds) - 1
        holders = np.bincount(terms, minlength=size)
        order = terms.astype(np.int64)  # Sorting numbers is several times as quick as a stable argsort.
        order <<= 32
        order |= np.arange(len(terms), dtype=np.uint32)
        order.sort()
        order &= 2**32 - 1
        self._rows = np.repeat(np.arange(self._count, dtype=np.int32), np.diff(bounds))[order]
        self._weights = weights[order]
        self._starts = np.concatenate([[0], np.cumsum(holders)])
        common = np.flatnonzero(holders > max(self._count * _COMMON_SHARE, _FEWEST_HOLDERS)).tolist()
        self._column_of = {term: at for at, term in enumerate(common)}
        self._columns = np.zeros((len(common), self._count), np.float32)
        for term, column in zip(common, self._columns, strict=True):
            span = slice(self._starts[term], self._starts[term + 1])
            column[self._rows[span]] = self._weights[span]

    def scores(self, query: Vector) -> NDArray[np.float32]:
        """Each row's product with the query, summed in the terms' order."""
        terms, weights = query
        scores, spare = np.zeros(self._count, np.float32), np.empty(self._count, np.float32)
        spans = zip(self._starts[terms].tolist(), self._starts[terms + 1].tolist(), strict=True)
        for term, weight, (start, end) in zip(terms.tolist(), weights, spans, strict=True):
            if term in self._column_of:
                scores += np.multiply(self._columns[self._column_of[term]], weight, out=spare)
            else:
                np.add.at(scores, self._rows[start:end], self._weights[start:end] * weight)
        return scores
