"""Text as TF-IDF vectors over words, word pairs and character n-grams, and an inverted index of them.

Terms are numbered as they first occur, and in each text the pairs come first. Shipped harnesses rely on that order and
on the order of every sum, so neither may change.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, pairwise

import numpy as np
from numpy.typing import NDArray

from momha.kit.sharing import shared_fit
from momha.kit.text import words

Vector = tuple[NDArray[np.int32], NDArray[np.float32]]
Vectors = tuple[NDArray[np.int32], NDArray[np.float32], list[int]]
GRAM_SIZES = (3, 4, 5)
WHOLE_WORD = "="  # Starts the term of a whole word.
_LONGEST_SPLIT_WORD = 40
_TEXTS_AT_ONCE = 512
# A term in more than this share of the rows is quicker to add as a whole column, zeros and all.
_COMMON_SHARE, _FEWEST_HOLDERS = 1 / 8, 100


class TfIdf:
    """Unit-length sparse vectors over words, word pairs and character n-grams."""

    def fit(self, texts: Iterable[str]) -> Vectors:
        """Learn the texts' terms. Return their terms and weights end to end, and the bounds between the texts.

        The arrays may be shared, so they are only to be read.
        """
        self._vocabulary, self._idf, vectors = shared_fit(_fit, tuple(texts))
        self.size = self._vocabulary.size
        return vectors

    def vector(self, text: str) -> Vector:
        """Return a text's known terms and their weights."""
        terms, counts = np.unique(self._vocabulary.terms_of(text), return_counts=True)
        weights = counts.astype(np.float32)
        _weigh(terms, weights, [0, len(terms)], self._idf)
        return terms, weights


class Postings:
    """For each term, the rows that hold it, laid out so that a query reads little memory."""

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
        """Return each row's product with the query, summed in the terms' order."""
        terms, weights = query
        scores, spare = np.zeros(self._count, np.float32), np.empty(self._count, np.float32)
        spans = zip(self._starts[terms].tolist(), self._starts[terms + 1].tolist(), strict=True)
        for term, weight, (start, end) in zip(terms.tolist(), weights, spans, strict=True):
            if term in self._column_of:
                scores += np.multiply(self._columns[self._column_of[term]], weight, out=spare)
            else:
                np.add.at(scores, self._rows[start:end], self._weights[start:end] * weight)
        return scores


def padded(word: str) -> str:
    """Return a word with the marks for its ends, from which its n-grams are cut."""
    return f"<{word[:_LONGEST_SPLIT_WORD]}>"


def word_terms(word: str) -> list[str]:
    """Return the terms of one word: itself and its n-grams."""
    whole = padded(word)
    grams = [whole[at : at + size] for size in GRAM_SIZES for at in range(len(whole) - size + 1)]
    return [WHOLE_WORD + word, *grams]


class Words:
    """All the words of some texts, end to end and each as a number; and the pairs that they make."""

    def __init__(self, texts: Sequence[str]) -> None:
        numbers: dict[str, int] = defaultdict(count().__next__)
        found, self.bounds = array("q"), [0]
        for text in texts:
            found.extend(map(numbers.__getitem__, words(text)))
            self.bounds.append(len(found))
        self.numbers, self.all = dict(numbers), np.array(found, np.int64)
        self.texts = np.repeat(np.arange(len(texts), dtype=np.int64), np.diff(self.bounds))
        in_one_text = self.texts[:-1] == self.texts[1:]
        self.pair_texts = self.texts[1:][in_one_text]
        pairs = (self.all[:-1] << 32 | self.all[1:])[in_one_text]
        self.distinct_pairs, self.first_pairs, self.pairs = np.unique(pairs, return_index=True, return_inverse=True)

    def first_texts(self) -> NDArray[np.int64]:
        """Return, for each word's number, the first text that has it."""
        return self.texts[np.searchsorted(np.maximum.accumulate(self.all), np.arange(len(self.numbers)))]


class Vocabulary:
    """A number for each term. Most terms are pairs, which are kept in arrays, as a dict of them is slow and large."""

    def __init__(self, seen: Words) -> None:
        self._numbers, self._pairs = seen.numbers, seen.distinct_pairs
        self._ids: dict[str, int] = {}
        self._ids_of_word: list[array[int]] = []
        in_order = np.argsort(seen.first_pairs)
        pair_texts, word_texts = seen.pair_texts[seen.first_pairs[in_order]], seen.first_texts()
        known, sizes = self._ids, [0]
        for word, pairs in zip(seen.numbers, np.searchsorted(pair_texts, word_texts, "right").tolist(), strict=True):
            self._ids_of_word.append(array("i", [known.setdefault(t, pairs + len(known)) for t in word_terms(word)]))
            sizes.append(len(known))
        self._pair_ids = np.empty(len(in_order), np.int32)
        self._pair_ids[in_order] = np.arange(len(in_order)) + np.array(sizes)[np.searchsorted(word_texts, pair_texts)]
        self.size = len(known) + len(in_order)

    def terms_of(self, text: str) -> NDArray[np.int32]:
        """Return a text's known terms, with repeats and in no order."""
        found, known, ids = words(text), self._ids, array("i")
        numbers = [self._numbers.get(word, -1) for word in found]
        for word, number in zip(found, numbers, strict=True):
            ids.extend(self._ids_of_word[number] if number >= 0 else [known[t] for t in word_terms(word) if t in known])
        if len(self._pairs):  # A pair with an unknown word is negative, and so matches none.
            pairs = np.array([first << 32 | second for first, second in pairwise(numbers)], np.int64)
            places = self._pairs[:-1].searchsorted(pairs)
            ids.extend(self._pair_ids[places[self._pairs[places] == pairs]].tolist())
        return np.array(ids, np.int32)

    def counted(self, seen: Words) -> Iterator[tuple[NDArray[np.int32], NDArray[np.float32], NDArray[np.intp]]]:
        """Yield, for some texts at a time, each one's terms in order, their counts, and how many they are."""
        lengths = np.array(list(map(len, self._ids_of_word)), np.intp)
        for start in range(0, len(seen.bounds) - 1, _TEXTS_AT_ONCE):
            end = min(start + _TEXTS_AT_ONCE, len(seen.bounds) - 1)
            own, pairs = slice(seen.bounds[start], seen.bounds[end]), slice(*seen.pair_texts.searchsorted([start, end]))
            of_words = np.frombuffer(b"".join(map(self._ids_of_word.__getitem__, seen.all[own].tolist())), np.int32)
            word_keys = np.repeat(seen.texts[own] << 32, lengths[seen.all[own]]) | of_words
            pair_keys = seen.pair_texts[pairs] << 32 | self._pair_ids[seen.pairs[pairs]]
            keys, counts = np.unique(np.concatenate([word_keys, pair_keys]), return_counts=True)
            ends = keys.searchsorted(np.arange(start, end + 1, dtype=np.int64) << 32)
            yield keys.astype(np.int32), counts.astype(np.float32), np.diff(ends)


def _fit(texts: Sequence[str]) -> tuple[Vocabulary, NDArray[np.float32], Vectors]:
    """Return the vocabulary, each term's inverse document frequency, and the texts' vectors."""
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
    """Turn the counts into weights, in place."""
    np.log(counts, out=counts)
    counts += 1
    counts *= idf[terms]
    for start, end in pairwise(bounds):
        weights = counts[start:end]
        weights /= np.sqrt(weights.dot(weights)) or 1
