"""Documents as passages."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from momha.kit.text import UNSPACED, sections

_PIECE = re.compile(rf"[{UNSPACED}]\s*|[^\s{UNSPACED}]+\s*")
_SENTENCE_END = re.compile(r"[.!?\u3002\uff01\uff1f]\s*$|\n")


def chunk(documents: Iterable[Mapping[str, Any]], size: int = 120, overlap: int = 0) -> list[dict[str, str]]:
    """`config["corpus"]` as dicts of `source` and `text`, of at most `size` words, cut at sentences where it can."""
    if not 0 <= overlap < size:
        raise ValueError("overlap must be 0 or more, and less than size")
    return list(passages(documents, size, overlap))


def passages(documents: Iterable[Mapping[str, Any]], size: int, overlap: int) -> Iterator[dict[str, str]]:
    """Those of `chunk`, one at a time."""
    for document in documents:
        whole = document["text"]
        for text in _cut(whole, size, overlap):
            # A short document is its own passage, and needs no copy.
            yield {"source": document["source"], "text": whole if text == whole else text}


def _cut(text: str, size: int, overlap: int) -> Iterator[str]:
    coming = chain.from_iterable(map(_PIECE.findall, sections(text)))
    pieces = list(islice(coming, min(size, len(text)) + 1))
    while len(pieces) > size:
        ends = range(size, max(size // 2, overlap), -1)
        end = next((at for at in ends if _SENTENCE_END.search(pieces[at - 1])), size)
        yield "".join(pieces[:end]).strip()
        del pieces[: end - overlap]
        pieces += islice(coming, end - overlap)
    if pieces:
        yield "".join(pieces).strip()
