"""Finding the labelled examples that resemble a query."""

from collections.abc import Callable, Iterable, MutableSequence, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from momha.kit.concordance import Concordance
from momha.kit.text import Example, as_text
from momha.kit.tfidf import Postings, TfIdf

Embed = Callable[[list[str]], Sequence[Sequence[float]]]
_MOST_MEMBERS = 100
_SAMPLED = 16
# In characters. Labelled examples get more, as a Classifier may share their fit.
_MOST_POSTED, _MOST_POSTED_LABELLED = 2_000_000, 8_000_000
_EMBEDDED_AT_ONCE = 512


class Index:
    """Cosine search by TF-IDF, or with `embed=client.embed` by meaning. The most similar come first."""

    def __init__(self, examples: Sequence[Example], embed: Embed | None = None) -> None:
        is_fixed = isinstance(examples, Sequence) and not isinstance(examples, MutableSequence)
        self._examples = examples = examples if is_fixed else list(examples)
        self._targets = np.array([str(example.get("target")) for example in examples], dtype=object)
        self._label_names, self._labels = np.unique(self._targets, return_inverse=True)
        self._label_ids = {name: at for at, name in enumerate(self._label_names)}
        self._search = _ByMeaning(examples, embed) if embed and examples else _by_words(examples)

    def nearest(
        self, query: Example | str, count: int, *, label: str | None = None, without: str | None = None
    ) -> list[Example]:
        """Return the `count` closest examples, optionally only those with, or without, one label."""
        scores = self._scores(query)
        if label is None and without is None:
            return self._pick(_highest(scores, count))
        allowed = np.ones(len(scores), np.bool_) if label is None else self._has_label(label)
        rows = np.flatnonzero(allowed if without is None else allowed & ~self._has_label(without))
        return self._pick(rows[_highest(scores[rows], count)])

    def covering(self, query: Example | str, labels: Iterable[str] | None = None) -> list[Example]:
        """Return the closest example of each label, or of each one in `labels`."""
        scores = self._scores(query)
        highest = np.full(len(self._label_names), -np.inf, np.float32)
        np.maximum.at(highest, self._labels, scores)
        rows = np.flatnonzero(~(scores < highest[self._labels]))
        ranked = rows[np.argsort(-scores[rows], kind="stable")]
        _, firsts = np.unique(self._labels[ranked], return_index=True)
        best = ranked[np.sort(firsts)]
        wanted = set(self._label_names if labels is None else map(str, labels))
        return self._pick(row for row in best if self._targets[row] in wanted)

    def contrastive(self, query: Example | str, pairs: int) -> list[Example]:
        """Return close examples, each followed by its own closest example with another label."""
        found: list[Example] = []
        for example in self.nearest(query, pairs):
            rival = self.nearest(example, 1, without=example["target"])
            found += [member for member in (example, *rival) if member not in found]
        return found

    def typical(self) -> list[Example]:
        """Return, for each label, the example most like the others with that label."""
        found = []
        for label in self._label_names:
            members = self._pick(np.flatnonzero(self._has_label(label))[:_MOST_MEMBERS])
            found += self.nearest(" ".join(map(as_text, members)), 1, label=label)
        return found

    def _has_label(self, label: str) -> NDArray[np.bool_]:
        return np.asarray(self._labels == self._label_ids.get(str(label), -1))

    def _scores(self, query: Example | str) -> NDArray[np.float32]:
        return self._search.scores(as_text(query))

    def _pick(self, rows: Iterable[np.intp]) -> list[Example]:
        return [self._examples[int(row)] for row in rows]


def _highest(scores: NDArray[np.float32], count: int | None) -> NDArray[np.intp]:
    """Return the start of a stable sort from the highest down, without sorting the rest."""
    if count is None or not 0 < count < len(scores) // _SAMPLED:
        return np.argsort(-scores, kind="stable")[:count]
    floor = -np.sort(-scores[::_SAMPLED])[count - 1]  # At least `count` rows reach it.
    rows = np.flatnonzero(~(scores < floor))
    return rows[np.argsort(-scores[rows], kind="stable")[:count]]


class _ByPostings:
    def __init__(self, texts: Sequence[str]) -> None:
        self._tfidf = TfIdf()
        self._postings = Postings(*self._tfidf.fit(texts), self._tfidf.size)

    def scores(self, query: str) -> NDArray[np.float32]:
        return self._postings.scores(self._tfidf.vector(query))


class _ByMeaning:
    def __init__(self, examples: Sequence[Example], embed: Embed) -> None:
        self._embed = embed
        for start in range(0, len(examples), _EMBEDDED_AT_ONCE):  # As lists, vectors take eight times the memory.
            vectors = embed(list(map(as_text, examples[start : start + _EMBEDDED_AT_ONCE])))
            if not start:
                self._vectors = np.empty((len(examples), len(vectors[0])), np.float32)
            self._vectors[start : start + _EMBEDDED_AT_ONCE] = vectors

    def scores(self, query: str) -> NDArray[np.float32]:
        return np.asarray(self._vectors @ np.array(self._embed([query])[0], np.float32))


def _by_words(examples: Sequence[Example]) -> _ByPostings | Concordance:
    """Index the examples by their words. Postings answer sooner, and a concordance takes a tenth of their memory."""
    most = _MOST_POSTED_LABELLED if examples and "target" in examples[0] else _MOST_POSTED
    texts, read, characters = map(as_text, examples), [], 0
    for text in texts:
        read.append(text)
        characters += len(text)
        if characters > most:
            return Concordance(chain(read, texts))
    return _ByPostings(read)
