"""A text classifier that needs no language model."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from momha.kit.sparse_weights import SparseWeights
from momha.kit.text import Example, as_text
from momha.kit.tfidf import TfIdf, Vectors

_STEPS = 30_000
_EPOCHS = (2, 20)
_FIRST_STEP_SIZE = 8.0
_NEGLIGIBLE_ERROR = 0.01
# Beyond both, the weights are sparse. Shipped harnesses rely on these bounds.
_MOST_WEIGHTS, _FEW_LABELS = 2**26, 32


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
        """Every label with its probability, the likeliest first."""
        if not self.labels:
            return []
        terms, values = self._tfidf.vector(as_text(query))
        if isinstance(self._weights, SparseWeights):
            chances = self._chances(self._weights.of(terms, values).odds())
        else:
            chances = self._chances(values @ self._weights[terms])
        return [(self.labels[at], float(chances[at])) for at in np.argsort(-chances, kind="stable")]

    def predict(self, query: Example | str) -> tuple[str | None, float]:
        """The likeliest label and its probability; (None, 0.0) if it learned from nothing."""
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
    """The row and the size of each step."""
    shuffler, epochs = random.Random(0), int(np.clip(_STEPS // count, *_EPOCHS))
    order = [row for _ in range(epochs) for row in shuffler.sample(range(count), count)]
    return zip(order, np.linspace(_FIRST_STEP_SIZE, 0, len(order), endpoint=False, dtype=np.float32), strict=True)
