"""Finding the words that hold a character n-gram."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from momha.kit.arrays import Numbers, batches, run_bounds, tally
from momha.kit.vocabulary import GRAM_SIZES

_AT_ONCE = 2**18
_CODE_BITS = 21


class Grams(NamedTuple):
    """Some n-grams of one size. Between two bounds are the words that hold one, each as often as it does."""

    size: int
    places: Numbers
    words: NDArray[np.intp]
    bounds: NDArray[np.intp]


class Spellings:
    """A suffix array over `padded` words that stand end to end, and are numbered in that order."""

    def __init__(self, text: str) -> None:
        self._text = text
        codes = self._codes()
        self._ends = np.flatnonzero(codes == ord(">")) + 1
        self._order = np.empty(len(self._text), np.uint32)
        self._parts: list[slice] = []  # No n-gram is in two of them.
        done = 0
        for first in batches(tally(codes, int(codes.max()) + 1), _AT_ONCE):
            places = np.flatnonzero(((codes >= first.start) & (codes < first.stop))[: len(self._text)])
            head = _packed(codes, places, range(3))
            self._parts.append(slice(done, done := done + len(places)))
            self._order[self._parts[-1]] = places[np.lexsort([_packed(codes, places, range(3, 5)), head])]

    def holders(self, gram: str) -> NDArray[np.intp]:
        """The words that hold it, each as often as it does."""
        order = self._order.data

        def spelled(place: int) -> str:
            return self.gram(place, len(gram))

        start = bisect_left(order, gram, key=spelled)
        return self._ends.searchsorted(self._order[start : bisect_right(order, gram, start, key=spelled)], "right")

    def gram(self, place: int, size: int) -> str:
        return self._text[place : place + size]

    def all_grams(self) -> Iterator[Grams]:
        codes = self._codes()
        for part in self._parts:
            places = self._order[part].astype(np.intp)
            words = self._ends.searchsorted(places, "right")
            for size in GRAM_SIZES:
                fits = places + size <= self._ends[words]
                places, words = places[fits], words[fits]
                bounds = run_bounds(*(codes[places + at] for at in range(size)))
                yield Grams(size, places[bounds[:-1]], words, bounds)

    def _codes(self) -> NDArray[np.uint32]:
        return np.frombuffer((self._text + "\0" * max(GRAM_SIZES)).encode("utf-32-le"), "<u4")


def _packed(codes: NDArray[np.uint32], places: NDArray[np.intp], offsets: range) -> NDArray[np.int64]:
    """The characters at up to three offsets from each place, as a number that sorts as they do."""
    keys = np.zeros(len(places), np.int64)
    for offset in offsets:
        keys <<= _CODE_BITS
        keys |= codes[places + offset]
    return keys
