"""An entity tagger that needs no language model."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from momha.kit.labels import normalise
from momha.kit.mentions import Entity
from momha.kit.text import Example
from momha.kit.tokens import OUTSIDE, Tag, Tokens, tagged, tokenised

_MOST_TOKENS, _LONGEST_CELL = 300_000, 100_000
_LEAST_CHARGE = 15  # A short cell takes as long to prepare as so many tokens.
_MOST_BUCKETS, _MOST_WEIGHTS = 2**18, 2**24
_MOST_TYPES = 500  # Memory grows with their square.
_STEPS, _BATCH = 600_000, 128  # In tokens.
_EPOCHS = (2, 20)
_STEP_SIZE, _DAMPING = 0.15, 0.1
_NEGLIGIBLE_ERROR = 0.02
_BOLDNESS = 0.7  # Off the log odds of "no mention": for F1, a mention is worth giving at less than even odds.


class Tagger:
    """Learns to find entities from examples whose targets list them, with no model call.

    Logistic regression from a token's hashed features and the tag before it to its BIO tag, fitted by seeded AdaGrad.
    """

    def __init__(self, examples: Sequence[Example]) -> None:
        numbers, spelling = {OUTSIDE: 0}, dict[str, str]()
        features, answers, before = [], [], []
        types = _commonest_types(examples)
        for tokens, tags in _sample(examples):
            known = (tag if tag.type in types else OUTSIDE for tag in tags)
            alike = (Tag(spelling.setdefault(normalise(name), name), opens) for name, opens in known)
            own = [numbers.setdefault(tag, len(numbers)) for tag in alike]
            features.append(tokens.features())
            answers += own
            before += [0, *own[:-1]]
        self._tags = list(numbers)
        self._buckets = min(_MOST_BUCKETS, _MOST_WEIGHTS // len(numbers))
        # After the buckets comes a row for each previous tag.
        self._weights = np.zeros((self._buckets + len(numbers), len(numbers)), np.float32)
        if len(numbers) > 1:
            previous = np.array(before, np.uint32) + self._buckets
            self._fit(np.column_stack([np.vstack(features) % self._buckets, previous]), np.array(answers))
        possible = [[tag.opens or tag.type in ("", last.type) for tag in self._tags] for last in self._tags]
        self._after = np.where(possible, self._weights[self._buckets :], -np.inf)
        self._after[:, 0] -= _BOLDNESS

    def predict(self, query: Example | str) -> list[Entity]:
        """The mentions as `{"text", "type"}`, in order and spelled as in the text."""
        return [mention for tokens in tokenised(query) for mention in tokens.mentions(self._tag(tokens))]

    def _tag(self, tokens: Tokens) -> Iterator[Tag]:
        last = 0
        for features in tokens.features() % self._buckets:
            last = int((self._weights[features].sum(axis=0) + self._after[last]).argmax())
            yield self._tags[last]

    def _fit(self, features: NDArray[np.uint32], answers: NDArray[np.intp]) -> None:
        shuffler, rows = random.Random(0), range(len(answers))
        order = np.tile(shuffler.sample(rows, len(rows)), np.clip(_STEPS // len(rows), *_EPOCHS))
        squares, tags = np.full(len(self._weights), _DAMPING, np.float32), np.arange(len(self._tags))
        for start in range(0, len(order), _BATCH):
            batch = order[start : start + _BATCH]
            own = features[batch].astype(np.intp)
            odds = self._weights.take(own.T, axis=0).sum(axis=0)
            odds = np.exp(odds - odds.max(axis=1, keepdims=True))
            errors = odds / odds.sum(axis=1, keepdims=True) - (answers[batch, None] == tags)
            wrong = errors.min(axis=1) < -_NEGLIGIBLE_ERROR
            own, errors = own[wrong], errors[wrong]
            # `at` is several times as quick on flat arrays.
            np.add.at(squares, own.ravel(), np.square(errors).sum(axis=1).repeat(own.shape[1]))
            steps = (_STEP_SIZE / np.sqrt(squares[own]))[:, :, None] * errors[:, None]
            np.subtract.at(self._weights.ravel(), (own[:, :, None] * len(tags) + tags).ravel(), steps.ravel())


def _commonest_types(examples: Sequence[Example]) -> set[str]:
    """In all their spellings."""
    targets = (example["target"] for example in examples if isinstance(example["target"], list))
    spellings, uses = Counter(mention["type"] for target in targets for mention in target), Counter[str]()
    for name, count in spellings.items():
        uses[normalise(name)] += count
    kept = dict(uses.most_common(_MOST_TYPES))
    return {name for name in spellings if normalise(name) in kept}


def _sample(examples: Sequence[Example]) -> Iterator[tuple[Tokens, list[Tag]]]:
    """Up to a fixed number of tokens, from rows in a seeded order. A row without a list is unlabelled."""
    labelled = [example for example in examples if isinstance(example["target"], list)]
    room = _MOST_TOKENS
    for example in random.Random(0).sample(labelled, len(labelled)):
        columns = tokenised(example, _LONGEST_CELL)
        yield from zip(columns, tagged(columns, example["target"]), strict=True)
        room -= sum(max(len(tokens.words), _LEAST_CHARGE) for tokens in columns)
        if room <= 0:
            return
