"""An example's inputs as tokens: where its mentions are among them, and what a tagger sees of each."""

import re
import unicodedata
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from momha.kit.mentions import Entity
from momha.kit.text import UNSPACED, Example, as_text

# Also Lao, Burmese and Khmer, and Korean, which writes its particles onto a name.
_SINGLE = f"{UNSPACED}\u0e80-\u0eff\u1000-\u109f\u1780-\u17ff\uac00-\ud7a3"
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_TOKEN = re.compile(rf"(?:[^\W_{_SINGLE}]|[{_MARKS}])+|\S")
_REACH = 2
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Tag(NamedTuple):
    type: str
    opens: bool  # The token is the first of its mention.


OUTSIDE = Tag("", False)


class Tokens:
    """Those of one input column."""

    def __init__(self, column: str, text: str) -> None:
        self.column, self.text = column, text
        self.spans = [found.span() for found in _TOKEN.finditer(text)]
        self.words = [unicodedata.normalize("NFC", text[start:end]) for start, end in self.spans]

    def mentions(self, tags: Iterable[Tag]) -> list[Entity]:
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
        """A row of hashes for each token."""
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


def tokenised(example: Example | str, most_characters: int | None = None) -> list[Tokens]:
    """The columns that hold any token. A single column has no name, so that a bare text reads the same."""
    cells = {"": example} if isinstance(example, str) else {n: cell for n, cell in example.items() if n != "target"}
    texts = {name if len(cells) > 1 else "": as_text({name: cell}) for name, cell in cells.items() if cell is not None}
    return [tokens for name, text in texts.items() if (tokens := Tokens(name, text[:most_characters])).words]


def tagged(columns: Sequence[Tokens], mentions: Iterable[Entity]) -> list[list[Tag]]:
    """A mention takes as many free places as it is listed, if there are any. Long mentions and columns go first."""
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


def _hash(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))  # `hash` differs from one process to the next.


@lru_cache(2**14)
def _traits(word: str, spaced: bool) -> tuple[int, ...]:
    """First the word, its shape and its ending: the neighbours see those too."""
    low = word.casefold()
    kinds = "".join("X" if c.isupper() else "x" if c.isalpha() else "0" if c.isdigit() else c for c in word)
    shape = " " * spaced + re.sub(r"(.)\1+", r"\1\1", kinds)
    affixes = (low[-3:], low[-2:], low[-1:], low[-4:], low[:2], low[:3], low[:4])
    return tuple(map(_hash, (low, shape, *affixes, word, kinds[:8])))
