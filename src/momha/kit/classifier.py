"""A text classifier that needs no language model."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from momha.kit.arrays import batches, ranges, run_bounds, tally
from momha.kit.text import Example, as_text
from momha.kit.tfidf import TfIdf, Vectors

_STEPS = 30_000
_EPOCHS = (2, 20)
_FIRST_STEP_SIZE = 8.0
_NEGLIGIBLE_ERROR = 0.01
# Beyond both, the weights are sparse. Shipped harnesses rely on these bounds.
_MOST_WEIGHTS, _FEW_LABELS = 2**26, 32
_COMMON_SHARE = 1 / 12  # A term seen with more of the labels is quicker to read as a whole row.
_MOST_COMMON_WEIGHTS = 2**24
_AT_ONCE = 2**20
_READ_AT_ONCE = 2**16  # So few stay in the cache, and BLAS starts no threads, which crawl on a busy machine.
_DRAWS = np.arange(24, dtype=np.float32)


class SparseWeights:
    """Weights for where a table of every term by every label would be too large.

    A common term has a weight for every label. Any other has one only for the labels that it was seen with.
    """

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
        """Return the weights of one text's terms."""
        return _TextsWeights(self, terms, values)


class Classifier:
    """Logistic regression on TF-IDF vectors. `balanced` leaves out how common each label is.

    Fitted by seeded stochastic gradient descent in numpy: scikit-learn would slow every candidate's
    start and every example's fork.
    """

    def __init__(self, examples: Sequence[Example], balanced: bool = False) -> None:
        counts = Counter(example["target"] for example in examples)
        self.labels: list[str] = sorted(counts)
        self._tfidf = TfIdf()
        vectors = self._tfidf.fit(map(as_text, examples))
        # The fit starts from the label frequencies; leaving them out afterwards balances the labels.
        self._bias = np.log(np.array([counts[label] for label in self.labels], np.float32))
        position = {label: at for at, label in enumerate(self.labels)}
        answers, shape = [position[example["target"]] for example in examples], (self._tfidf.size, len(self.labels))
        self._weights: NDArray[np.float32] | SparseWeights
        if len(self.labels) > _FEW_LABELS and shape[0] * shape[1] > _MOST_WEIGHTS:
            self._weights = SparseWeights(vectors, answers, *shape)
            self._fit_sparse(self._weights, answers, vectors)
        else:
            self._weights = np.zeros(shape, np.float32)
            if examples:
                self._fit(self._weights, answers, vectors)
        if balanced:
            self._bias[:] = 0

    def rank(self, query: Example | str) -> list[tuple[str, float]]:
        """Return every label with its probability, the likeliest first."""
        if not self.labels:
            return []
        terms, values = self._tfidf.vector(as_text(query))
        if isinstance(self._weights, SparseWeights):
            chances = self._chances(self._weights.of(terms, values).odds())
        else:
            chances = self._chances(values @ self._weights[terms])
        return [(self.labels[at], float(chances[at])) for at in np.argsort(-chances, kind="stable")]

    def predict(self, query: Example | str) -> tuple[str | None, float]:
        """Return the likeliest label and its probability, or (None, 0.0) if it learned from nothing."""
        return next(iter(self.rank(query)), (None, 0.0))

    def _chances(self, odds: NDArray[np.float32]) -> NDArray[np.float32]:
        odds += self._bias
        odds -= odds[odds.argmax()]
        np.exp(odds, out=odds)
        odds /= np.add.reduce(odds)
        return odds

    def _fit(self, table: NDArray[np.float32], answers: list[int], vectors: Vectors) -> None:
        terms, values, bounds = vectors
        # With a term's weights as one item, numpy copies them in one move.
        whole = np.dtype((np.void, table.itemsize * len(self.labels)))
        by_term = table.view(whole).ravel()
        for row, step_size in _steps(len(answers)):
            span, answer = slice(bounds[row], bounds[row + 1]), answers[row]
            own_terms, own_values = terms[span].astype(np.intp), values[span]
            weights = table.take(own_terms, axis=0)
            error = self._chances(own_values @ weights)
            error[answer] -= 1
            if -error[answer] > _NEGLIGIBLE_ERROR:
                error *= step_size
                weights -= own_values[:, None].dot(error[None])  # The quickest outer product.
                by_term.put(own_terms, weights.view(whole))

    def _fit_sparse(self, sparse: SparseWeights, answers: list[int], vectors: Vectors) -> None:
        terms, values, bounds = vectors
        offsets = random.Random(0)
        for row, step_size in _steps(len(answers)):
            span, answer = slice(bounds[row], bounds[row + 1]), answers[row]
            weights = sparse.of(terms[span], values[span])
            error = self._chances(weights.odds())
            error[answer] -= 1
            if -error[answer] > _NEGLIGIBLE_ERROR:
                error *= step_size
                weights.correct(error, answer, offsets.random())


def _steps(count: int) -> Iterator[tuple[int, np.float32]]:
    """Yield the row and the size of each step of the fit."""
    shuffler, epochs = random.Random(0), int(np.clip(_STEPS // count, *_EPOCHS))
    order = [row for _ in range(epochs) for row in shuffler.sample(range(count), count)]
    return zip(order, np.linspace(_FIRST_STEP_SIZE, 0, len(order), endpoint=False, dtype=np.float32), strict=True)


class _TextsWeights:
    """The weights of one text's terms."""

    def __init__(self, weights: SparseWeights, terms: NDArray[np.int32], values: NDArray[np.float32]) -> None:
        self._weights = weights
        rows, lengths = weights.common_row.take(terms), weights.lengths.take(terms)
        is_common = rows >= 0
        self._rows, self._common_values = rows[is_common], values[is_common]
        self._places, self._values = ranges(weights.starts.take(terms), lengths), values.repeat(lengths)
        self._labels = weights.labels.take(self._places).astype(np.intp)
        self._others = weights.others.take(self._places)

    def odds(self) -> NDArray[np.float32]:
        """Return the text's log odds for each label."""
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
    """Return each term and label that a row has together, once, in the order of the terms."""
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
