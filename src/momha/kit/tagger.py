"""An entity tagger that needs no language model, and the tokens that it sees."""

import random
import re
import unicodedata
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from momha.kit.mentions import Entity
from momha.kit.text import UNSPACED, Example, as_text, normalise

_MOST_TOKENS, _LONGEST_CELL = 300_000, 100_000
_LEAST_CHARGE = 15  # A short cell takes as long to prepare as so many tokens.
_MOST_BUCKETS, _MOST_WEIGHTS = 2**18, 2**24
_MOST_TYPES = 500  # Memory grows with their square.
_STEPS, _BATCH = 600_000, 128  # In tokens.
_EPOCHS = (2, 20)
_STEP_SIZE, _DAMPING = 0.15, 0.1
_NEGLIGIBLE_ERROR = 0.02
_BOLDNESS = 0.7  # Off the log odds of "no mention": for F1, a mention is worth giving at less than even odds.
# Also Lao, Burmese and Khmer, and Korean, which writes its particles onto a name.
_SINGLE = f"{UNSPACED}\u0e80-\u0eff\u1000-\u109f\u1780-\u17ff\uac00-\ud7a3"
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_TOKEN = re.compile(rf"(?:[^\W_{_SINGLE}]|[{_MARKS}])+|\S")
_REACH = 2
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Tag(NamedTuple):
    """A token's place in a mention, and that mention's type."""

    type: str
    opens: bool  # The token is the first of its mention.


class Tokens:
    """The tokens of one input column."""

    def __init__(self, column: str, text: str) -> None:
        self.column, self.text = column, text
        self.spans = [found.span() for found in _TOKEN.finditer(text)]
        self.words = [unicodedata.normalize("NFC", text[start:end]) for start, end in self.spans]

    def mentions(self, tags: Iterable[Tag]) -> list[Entity]:
        """Return the mentions that the tags mark."""
        found: list[Entity] = []
        first = 0
        for (start, end), tag in zip(self.spans, tags, strict=True):
            if tag.opens:
                first = start
                found.append({"text": "", "type": tag.type})
            if tag != OUTSIDE:
                found[-1]["text"] = self.text[first:end]
        return found

    def features(self) -> NDArray[np.uint32]:
        """Return a row of hashes for each token."""
        spaced = [not start or self.text[start - 1].isspace() for start, _ in self.spans]
        edge = [_traits("", True)] * _REACH
        traits = np.array([*edge, *map(_traits, self.words, spaced), *edge], np.uint64).T
        far_left, left, own, right, far_right = (traits[:, at : at + len(spaced)] for at in range(2 * _REACH + 1))
        word, shape = 0, 1
        column = np.full(len(spaced), _hash(self.column), np.uint64)
        pairs = [(left[one], own[other]) for one in (word, shape) for other in (word, shape)]
        pairs += [(own[one], right[other]) for one in (word, shape) for other in (word, shape)]
        pairs += [(left[shape] * _MIXER + own[shape], right[shape]), (column, own[shape]), (column, own[word])]
        joined = np.array([one * _MIXER + other for one, other in pairs])
        hashes = np.vstack([own, left[:3], right[:3], far_left[:2], far_right[:2], column, joined]).T
        hashes += np.arange(hashes.shape[1], dtype=np.uint64) << np.uint64(32)  # Each place hashes differently.
        return np.asarray(hashes * _MIXER >> np.uint64(32), np.uint32)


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
        """Return the mentions as `{"text", "type"}`, in order and spelled as in the text."""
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


def tokenised(example: Example | str, most_characters: int | None = None) -> list[Tokens]:
    """Return the columns that hold any token. A single column has no name, so that a bare text reads the same."""
    cells = {"": example} if isinstance(example, str) else {n: cell for n, cell in example.items() if n != "target"}
    texts = {name if len(cells) > 1 else "": as_text({name: cell}) for name, cell in cells.items() if cell is not None}
    return [tokens for name, text in texts.items() if (tokens := Tokens(name, text[:most_characters])).words]


def tagged(columns: Sequence[Tokens], mentions: Iterable[Entity]) -> list[list[Tag]]:
    """Return each token's tag.

    A mention takes as many free places as it is listed; long mentions and columns go first.
    """
    tags = [[OUTSIDE] * len(tokens.words) for tokens in columns]
    places = defaultdict(list)
    for tokens, own in sorted(zip(columns, tags, strict=True), key=lambda pair: -len(pair[1])):
        for at, word in enumerate(tokens.words):
            places[word].append((tokens.words, own, at))
    listed = Counter((tuple(Tokens("", each["text"]).words), each["type"]) for each in mentions)
    for (wanted, name), times in sorted(listed.items(), key=lambda item: -len(item[0][0])):
        for words, own, at in places[wanted[0]] if wanted else ():
            span = slice(at, at + len(wanted))
            if times and tuple(words[span]) == wanted and set(own[span]) == {OUTSIDE}:
                own[span] = [Tag(name, not inner) for inner in range(len(wanted))]
                times -= 1
    return tags


def _commonest_types(examples: Sequence[Example]) -> set[str]:
    """Return the commonest types, in all their spellings."""
    targets = (example["target"] for example in examples if isinstance(example["target"], list))
    spellings, uses = Counter(mention["type"] for target in targets for mention in target), Counter[str]()
    for name, count in spellings.items():
        uses[normalise(name)] += count
    kept = dict(uses.most_common(_MOST_TYPES))
    return {name for name in spellings if normalise(name) in kept}


def _sample(examples: Sequence[Example]) -> Iterator[tuple[Tokens, list[Tag]]]:
    """Yield up to a fixed number of tokens, from rows in a seeded order. A row without a list is unlabelled."""
    labelled = [example for example in examples if isinstance(example["target"], list)]
    room = _MOST_TOKENS
    for example in random.Random(0).sample(labelled, len(labelled)):
        columns = tokenised(example, _LONGEST_CELL)
        yield from zip(columns, tagged(columns, example["target"]), strict=True)
        room -= sum(max(len(tokens.words), _LEAST_CHARGE) for tokens in columns)
        if room <= 0:
            return


def _hash(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))  # `hash` differs from one process to the next.


@lru_cache(2**14)
def _traits(word: str, spaced: bool) -> tuple[int, ...]:
    """Return a token's features: first the word, its shape and its ending, which its neighbours see too."""
    low = word.casefold()
    kinds = "".join("X" if c.isupper() else "x" if c.isalpha() else "0" if c.isdigit() else c for c in word)
    shape = " " * spaced + re.sub(r"(.)\1+", r"\1\1", kinds)
    affixes = (low[-3:], low[-2:], low[-1:], low[-4:], low[:2], low[:3], low[:4])
    return tuple(map(_hash, (low, shape, *affixes, word, kinds[:8])))


OUTSIDE = Tag("", False)
