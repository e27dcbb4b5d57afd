"""Text as TF-IDF vectors. Shipped harnesses rely on the order of the terms and of every sum, so neither may change."""

from array import array
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise

import numpy as np
from numpy.typing import NDArray

from momha.kit.text import words

Vector = tuple[NDArray[np.int32], NDArray[np.float32]]

_GRAM_SIZES = (3, 4, 5)
_LONGEST_SPLIT_WORD = 40
_TEXTS_AT_ONCE = 512


def _word_terms(word: str) -> list[str]:
    padded = f"<{word[:_LONGEST_SPLIT_WORD]}>"
    grams = [padded[at : at + size] for size in _GRAM_SIZES for at in range(len(padded) - size + 1)]
    return [f"={word}", *grams]


class TfIdf:
    """Unit-length sparse vectors over words, word pairs and character n-grams."""

    def __init__(self) -> None:
        self._ids: dict[str, int] = {}
        self._ids_of_word: dict[str, array[int]] = {}
        self._idf = np.empty(0, np.float32)

    @property
    def size(self) -> int:
        return len(self._ids)

    def fit(self, texts: Iterable[str]) -> tuple[NDArray[np.int32], NDArray[np.float32], list[int]]:
        """The terms and weights of all the texts, end to end, and the bounds between the texts."""
        nothing = np.empty(0, np.int32), np.empty(0, np.float32), np.zeros(1, np.intp)
        terms, weights, lengths = map(np.concatenate, zip(nothing, *self._counted(iter(texts)), strict=True))
        bounds = np.cumsum(lengths).tolist()
        holders = np.zeros(self.size, np.int32)
        np.add.at(holders, terms, np.int32(1))
        self._idf = np.log(len(bounds) / (1 + holders.astype(np.float32))) + 1
        self._weigh(terms, weights, bounds)
        return terms, weights, bounds

    def vector(self, text: str) -> Vector:
        found, known = words(text), self._ids
        ids = array("i", [known[pair] for pair in map(" ".join, pairwise(found)) if pair in known])
        for word in found:
            ids.extend(self._ids_of_word.get(word) or [known[term] for term in _word_terms(word) if term in known])
        terms, counts = np.unique(np.array(ids, np.int32), return_counts=True)
        weights = counts.astype(np.float32)
        self._weigh(terms, weights, [0, len(terms)])
        return terms, weights

    def _counted(
        self, texts: Iterator[str]
    ) -> Iterator[tuple[NDArray[np.int32], NDArray[np.float32], NDArray[np.intp]]]:
        while block := list(islice(texts, _TEXTS_AT_ONCE)):
            ids, ends = array("i"), [0]
            for text in block:
                self._learn(words(text), ids)
                ends.append(len(ids))
            rows = np.repeat(np.arange(len(block), dtype=np.int64), np.diff(ends))
            keys, counts = np.unique(rows << 32 | np.array(ids, np.int64), return_counts=True)
            yield keys.astype(np.int32), counts.astype(np.float32), np.bincount(keys >> 32, minlength=len(block))

    def _learn(self, found: list[str], ids: "array[int]") -> None:
        known, of_word = self._ids, self._ids_of_word
        ids.extend([known.setdefault(pair, len(known)) for pair in map(" ".join, pairwise(found))])
        for word in found:
            if word not in of_word:
                of_word[word] = array("i", [known.setdefault(term, len(known)) for term in _word_terms(word)])
            ids += of_word[word]

    def _weigh(self, terms: NDArray[np.int32], counts: NDArray[np.float32], bounds: list[int]) -> None:
        """Turns the counts into weights, in place."""
        np.log(counts, out=counts)
        counts += 1
        counts *= self._idf[terms]
        for start, end in pairwise(bounds):
            weights = counts[start:end]
            weights /= np.sqrt(weights.dot(weights)) or 1
