"""Text as TF-IDF vectors. Shipped harnesses rely on the order of the terms and of every sum, so neither may change."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from momha.kit.sharing import shared_fit
from momha.kit.vocabulary import Vocabulary, Words

Vector = tuple[NDArray[np.int32], NDArray[np.float32]]
Vectors = tuple[NDArray[np.int32], NDArray[np.float32], list[int]]


class TfIdf:
    """Unit-length sparse vectors over words, word pairs and character n-grams."""

    def fit(self, texts: Iterable[str]) -> Vectors:
        """The terms and weights of all the texts, end to end, and the bounds between the texts. Only to be read."""
        self._vocabulary, self._idf, vectors = shared_fit(_fit, tuple(texts))
        self.size = self._vocabulary.size
        return vectors

    def vector(self, text: str) -> Vector:
        terms, counts = np.unique(self._vocabulary.terms_of(text), return_counts=True)
        weights = counts.astype(np.float32)
        _weigh(terms, weights, [0, len(terms)], self._idf)
        return terms, weights


def _fit(texts: Sequence[str]) -> tuple[Vocabulary, NDArray[np.float32], Vectors]:
    vocabulary = Vocabulary(seen := Words(texts))
    nothing = np.empty(0, np.int32), np.empty(0, np.float32), np.zeros(1, np.intp)
    terms, weights, lengths = map(np.concatenate, zip(nothing, *vocabulary.counted(seen), strict=True))
    bounds = np.cumsum(lengths).tolist()
    holders = np.zeros(vocabulary.size, np.int32)
    np.add.at(holders, terms, np.int32(1))
    idf = np.log(len(bounds) / (1 + holders.astype(np.float32))) + 1
    _weigh(terms, weights, bounds, idf)
    return vocabulary, idf, (terms, weights, bounds)


def _weigh(terms: NDArray[np.int32], counts: NDArray[np.float32], bounds: list[int], idf: NDArray[np.float32]) -> None:
    """Turns the counts into weights, in place."""
    np.log(counts, out=counts)
    counts += 1
    counts *= idf[terms]
    for start, end in pairwise(bounds):
        weights = counts[start:end]
        weights /= np.sqrt(weights.dot(weights)) or 1
