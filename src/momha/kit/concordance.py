"""TF-IDF search in much text, from the places of its words alone.

Postings take eight bytes for each term of each text, and a word makes about fifteen terms. This takes four bytes a
word, and counts a query's terms when it is asked. The order of the scores is that of the postings, but for rounding.
"""

import heapq
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from momha.kit.arrays import Numbers, batches, ranges, run_bounds, tally
from momha.kit.text import words
from momha.kit.tfidf import GRAM_SIZES, WHOLE_WORD, padded, word_terms

_GAP = 0  # The number of the empty word, which fills each text's last block.
_BLOCK_BITS = 3
_AT_ONCE = 2**17
_COLUMN_BYTES_A_WORD = 2
_COMMON_SHARE = 1 / 8
_WEIGHT_OF_COUNT = np.concatenate([[0], 1 + np.log(np.arange(1, 256))]).astype(np.float32)
_LETTERS_AT_ONCE = 2**18
_CODE_BITS = 21


class _Counts(NamedTuple):
    """How often some terms occur. Each term has `holders` of the rows and counts, one term after another."""

    holders: NDArray[np.intp]
    rows: Numbers
    counts: NDArray[np.intp]


class Concordance:
    """The places of each word in some texts."""

    def __init__(self, texts: Iterable[str]) -> None:
        stream, vocabulary = self._read(texts)
        self._sizes = tally(stream, len(vocabulary))
        self._sizes[_GAP] = 0
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._places = self._places_by_word(stream)
        squares = np.zeros(self._count)
        for counted in self._all_pairs(stream):
            self._add_squares(squares, counted)
        del stream
        hashes = np.fromiter(map(hash, vocabulary), np.int64)  # A dict of the words takes ten times the memory.
        self._by_hash = np.argsort(hashes).astype(np.uint32)
        self._hashes = hashes[self._by_hash]
        common = [(self._sizes[at], WHOLE_WORD + vocabulary[at]) for at in self._common(self._sizes)]
        spelled = "".join(map(padded, vocabulary))
        del vocabulary, hashes
        self._spellings = Spellings(spelled)
        for _, counted in self._counted(np.arange(len(self._sizes)), np.arange(len(self._sizes) + 1)):
            self._add_squares(squares, counted)
        common += self._add_grams(squares)
        self._norms = np.where(squares > 0, np.sqrt(squares), 1)
        self._columns = dict(self._columns_of(common))

    def scores(self, query: str) -> NDArray[np.float32]:
        """Return each row's cosine with the query, times the query's length."""
        found, scores = words(query), np.zeros(self._count)
        uncommon, times = [], []
        for term, repeats in Counter(term for word in found for term in word_terms(word)).items():
            if term in self._columns:
                column, rarity = self._columns[term]
                scores += (_WEIGHT_OF_COUNT * ((1 + np.log(repeats)) * rarity**2)).take(column)
            elif len(holders := self._words_with(term)) and self._sizes[holders].any():
                uncommon.append(holders)
                times.append(repeats)
        if uncommon:
            bounds = np.cumsum([0, *map(len, uncommon)])
            for terms, counted in self._counted(np.concatenate(uncommon), bounds):
                self._add_products(scores, counted, np.array(times[terms]))
        for (first, second), repeats in Counter(pairwise(found)).items():
            if len(places := self._places_of_pair(first, second)):
                self._add_products(scores, _counts(np.zeros_like(places), self._rows(places)), np.array([repeats]))
        return (scores / self._norms).astype(np.float32)

    def _read(self, texts: Iterable[str]) -> tuple[NDArray[np.uint32], list[str]]:
        """Return the texts' words as numbers, and the word of each.

        A text starts a block, so that a place tells its row.
        """
        numbers: defaultdict[str, int] = defaultdict(count(1).__next__, {"": _GAP})
        stream, ends, block = array("I"), array("q", [0]), 2**_BLOCK_BITS
        for text in texts:
            stream.extend(map(numbers.__getitem__, words(text)))
            stream.extend([_GAP] * (block - len(stream) % block))
            ends.append(len(stream) // block)
        self._count = len(ends) - 1
        self._row_of_block = np.repeat(np.arange(self._count, dtype=np.uint32), np.diff(ends))
        return np.frombuffer(stream, np.uint32), list(numbers)

    def _places_by_word(self, stream: NDArray[np.uint32]) -> NDArray[np.uint32]:
        places, free = np.empty(self._sizes.sum(), np.uint32), self._starts.copy()
        for start in range(0, len(stream), _AT_ONCE):
            own = start + np.flatnonzero(stream[start : start + _AT_ONCE])
            numbers, own = _sorted_pairs(stream[own], own)
            bounds = run_bounds(numbers)
            distinct, lengths = numbers[bounds[:-1]], np.diff(bounds)
            places[ranges(free[distinct], lengths)] = own
            free[distinct] += lengths
        return places

    def _all_pairs(self, stream: NDArray[np.uint32]) -> Iterator[_Counts]:
        for batch in batches(self._sizes, _AT_ONCE):
            firsts = np.repeat(np.arange(batch.start, batch.stop, dtype=np.uint32), self._sizes[batch])
            places = self._places[self._starts[batch.start] :][: len(firsts)]
            following = stream[places + 1]
            paired = np.flatnonzero(following)
            seconds, order = _sorted_pairs(following[paired], paired)
            yield _counts(seconds << 32 | firsts[order], self._rows(places[order]))

    def _add_grams(self, squares: NDArray[np.float64]) -> list[tuple[int, str]]:
        """Add the n-grams to the rows' squared norms. Return the common ones, each after its count."""
        common = []
        for grams in self._spellings.all_grams():
            for _, counted in self._counted(grams.words, grams.bounds):
                self._add_squares(squares, counted)
            sizes = self._occurrences(grams.words, grams.bounds)
            common += [(sizes[at], self._spellings.gram(grams.places[at], grams.size)) for at in self._common(sizes)]
        return common

    def _common(self, occurrences: NDArray[np.intp]) -> NDArray[np.intp]:
        return np.flatnonzero(occurrences > self._count * _COMMON_SHARE)

    def _columns_of(self, common: list[tuple[int, str]]) -> Iterator[tuple[str, tuple[NDArray[np.uint8], float]]]:
        """Yield each common term's counts by row, and its rarity.

        To count these anew would be most of a query's time.
        """
        for _, term in heapq.nlargest(_COLUMN_BYTES_A_WORD * len(self._places) // self._count, common):
            holders = self._words_with(term)
            column = np.bincount(self._rows(self._places_of(holders)), minlength=self._count)
            if column.max() < len(_WEIGHT_OF_COUNT):
                yield term, (column.astype(np.uint8), float(self._rarity(np.asarray(np.count_nonzero(column)))))

    def _counted(self, numbers: NDArray[np.intp], bounds: NDArray[np.intp]) -> Iterator[tuple[slice, _Counts]]:
        """Count terms by row, some at a time. A term is the words between two bounds."""
        sizes = self._occurrences(numbers, bounds)
        for batch in batches(sizes, _AT_ONCE):
            rows = self._rows(self._places_of(numbers[bounds[batch.start] : bounds[batch.stop]]))
            kind = np.uint32 if (batch.stop - batch.start) * self._count < 2**32 else np.int64  # Half the time.
            offsets = np.repeat(np.arange(batch.stop - batch.start, dtype=kind) * kind(self._count), sizes[batch])
            keys = offsets + rows
            keys.sort()
            keys -= offsets
            yield batch, _counts(offsets, keys)

    def _occurrences(self, numbers: NDArray[np.intp], bounds: NDArray[np.intp]) -> NDArray[np.intp]:
        return np.add.reduceat(self._sizes[numbers], bounds[:-1])

    def _number(self, word: str) -> int:
        at = self._hashes[:-1].searchsorted(hash(word))
        return int(self._by_hash[at]) if self._hashes[at] == hash(word) else _GAP

    def _words_with(self, term: str) -> NDArray[np.intp]:
        if term.startswith(WHOLE_WORD):
            return np.array([self._number(term.removeprefix(WHOLE_WORD))])
        return self._spellings.holders(term)

    def _places_of(self, numbers: NDArray[np.intp]) -> NDArray[np.uint32]:
        return self._places.take(ranges(self._starts[numbers], self._sizes[numbers]))

    def _places_of_pair(self, *pair: str) -> NDArray[np.uint32]:
        """Return the places of the rarer word where the other is beside it."""
        numbers = map(self._number, pair)
        first, second = (self._places[self._starts[at] :][: self._sizes[at]] for at in numbers)
        if len(first) < len(second):
            few, beside, many = first, first + 1, second
        else:
            few, beside, many = second, second - 1, first
        return np.asarray(few[many[many[:-1].searchsorted(beside)] == beside])

    def _rows(self, places: NDArray[np.uint32]) -> NDArray[np.uint32]:
        return self._row_of_block.take(places >> _BLOCK_BITS)

    def _rarity(self, holders: NDArray[np.intp]) -> NDArray[np.float64]:
        return np.log((self._count + 1) / (1 + holders)) + 1

    def _add_squares(self, squares: NDArray[np.float64], counted: _Counts) -> None:
        weights = _weights(counted, self._rarity(counted.holders))
        np.add.at(squares, counted.rows, np.square(weights, out=weights))

    def _add_products(self, scores: NDArray[np.float64], counted: _Counts, times: NDArray[np.intp]) -> None:
        """Add some terms' share to the scores. `times` are their counts in the query."""
        np.add.at(scores, counted.rows, _weights(counted, (1 + np.log(times)) * self._rarity(counted.holders) ** 2))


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
        for first in batches(tally(codes, int(codes.max()) + 1), _LETTERS_AT_ONCE):
            places = np.flatnonzero(((codes >= first.start) & (codes < first.stop))[: len(self._text)])
            head = _packed(codes, places, range(3))
            self._parts.append(slice(done, done := done + len(places)))
            self._order[self._parts[-1]] = places[np.lexsort([_packed(codes, places, range(3, 5)), head])]

    def holders(self, gram: str) -> NDArray[np.intp]:
        """Return the words that hold an n-gram, each as often as it does."""
        order = self._order.data

        def spelled(place: int) -> str:
            return self.gram(place, len(gram))

        start = bisect_left(order, gram, key=spelled)
        return self._ends.searchsorted(self._order[start : bisect_right(order, gram, start, key=spelled)], "right")

    def gram(self, place: int, size: int) -> str:
        """Return the n-gram at a place."""
        return self._text[place : place + size]

    def all_grams(self) -> Iterator[Grams]:
        """Yield every n-gram with the words that hold it, some at a time."""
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


def _weights(counted: _Counts, factors: NDArray[np.float64]) -> NDArray[np.float64]:
    weights = factors.repeat(counted.holders)
    weights *= 1 + np.log(counted.counts.astype(np.float32))
    return weights


def _counts(terms: Numbers, rows: Numbers) -> _Counts:
    """Count occurrences, given each one's term and row with equal ones side by side."""
    bounds = run_bounds(terms, rows)
    return _Counts(np.diff(bounds.searchsorted(run_bounds(terms))), rows.take(bounds[:-1]), np.diff(bounds))


def _sorted_pairs(firsts: Numbers, seconds: NDArray[np.intp]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    keys = firsts.astype(np.int64) << 32 | seconds
    keys.sort()
    return keys >> 32, keys & 2**32 - 1


def _packed(codes: NDArray[np.uint32], places: NDArray[np.intp], offsets: range) -> NDArray[np.int64]:
    """Return the characters at up to three offsets from each place, as a number that sorts as they do."""
    keys = np.zeros(len(places), np.int64)
    for offset in offsets:
        keys <<= _CODE_BITS
        keys |= codes[places + offset]
    return keys
