"""Cutting documents into passages."""

import re
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, overload

from momha.kit.text import UNSPACED, sections

Passage = dict[str, str]

_PIECE = re.compile(rf"[{UNSPACED}]\s*|[^\s{UNSPACED}]+\s*")
_SENTENCE_END = re.compile(r"[.!?\u3002\uff01\uff1f]\s*$|\n")


def chunk(documents: Iterable[Mapping[str, Any]], size: int = 120, overlap: int = 0) -> list[Passage]:
    """Cut `config["corpus"]` into dicts of `source` and `text`, of at most `size` words, at sentences where it can."""
    return list(Passages(documents, size, overlap))


class Passages(Sequence[Passage]):
    """What `chunk` gives, as a read-only sequence that holds no second copy of the text."""

    def __init__(self, documents: Iterable[Mapping[str, Any]], size: int = 120, overlap: int = 0) -> None:
        if not 0 <= overlap < size:
            raise ValueError("overlap must be 0 or more, and less than size")
        self._sources: list[str] = []
        self._texts: list[str] = []
        self._starts, self._ends = array("q"), array("q")
        for document in documents:
            for start, end in _spans(document["text"], size, overlap):
                self._sources.append(document["source"])
                self._texts.append(document["text"])
                self._starts.append(start)
                self._ends.append(end)

    def __len__(self) -> int:
        return len(self._texts)

    @overload
    def __getitem__(self, at: int) -> Passage: ...
    @overload
    def __getitem__(self, at: slice) -> list[Passage]: ...
    def __getitem__(self, at: int | slice) -> Passage | list[Passage]:
        if isinstance(at, slice):
            return [self[each] for each in range(len(self))[at]]
        return {"source": self._sources[at], "text": self._texts[at][self._starts[at] : self._ends[at]].strip()}


def _spans(text: str, size: int, overlap: int) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each of a text's passages."""
    coming = chain.from_iterable(map(_PIECE.findall, sections(text)))
    pieces = list(islice(coming, min(size, len(text)) + 1))
    if not pieces:
        return
    start = text.index(pieces[0])
    while len(pieces) > size:
        ends = range(size, max(size // 2, overlap), -1)
        end = next((at for at in ends if _SENTENCE_END.search(pieces[at - 1])), size)
        yield start, start + len("".join(pieces[:end]))
        start += len("".join(pieces[: end - overlap]))
        del pieces[: end - overlap]
        pieces += islice(coming, end - overlap)
    yield start, len(text)


def passages(documents: Iterable[Mapping[str, Any]], size: int, overlap: int) -> Iterator[Passage]:
    """Yield the passages of `chunk`, with only one document in memory at a time."""
    for document in documents:
        yield from Passages([document], size, overlap)
