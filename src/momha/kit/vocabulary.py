"""Numbers for the terms of texts: words, word pairs and character n-grams.

Terms are numbered as they first occur, and in each text the pairs come first. Shipped harnesses rely on that order.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, pairwise

import numpy as np
from numpy.typing import NDArray

from momha.kit.text import words

GRAM_SIZES = (3, 4, 5)
WHOLE_WORD = "="  # Starts the term of a whole word.
_LONGEST_SPLIT_WORD = 40
_TEXTS_AT_ONCE = 512


def padded(word: str) -> str:
    """What a word's n-grams are cut from."""
    return f"<{word[:_LONGEST_SPLIT_WORD]}>"


def word_terms(word: str) -> list[str]:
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
        """For each word's number, the first text that has it."""
        return self.texts[np.searchsorted(np.maximum.accumulate(self.all), np.arange(len(self.numbers)))]


class Vocabulary:
    """Most terms are pairs. They are kept in arrays, as a dict of them is slow to fill and large."""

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
        """Those that are known, with repeats and in no order."""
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
        """For some texts at a time: each one's terms in order, how often it has them, and how many they are."""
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
