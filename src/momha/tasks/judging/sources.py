"""The passages that a judge checks a reply against. What the harness retrieved plays no part."""

import asyncio
from collections.abc import Sequence
from typing import Any

from momha.base.documents import Documents
from momha.kit import Index
from momha.kit.chunking import passages

_WORDS, _OVERLAP = 160, 30
_EACH = 3


class Sources:
    def __init__(self, corpus: Sequence[dict[str, Any]]) -> None:
        self._corpus = corpus
        self._index: Index | None = None
        self._indexing = asyncio.Lock()

    async def about(self, *texts: str) -> list[dict[str, str]]:
        """The closest passages to each text."""
        if not self._corpus:
            return []
        async with self._indexing:
            self._index = self._index or await asyncio.to_thread(self._indexed)
        found = (passage for text in texts if text for passage in self._index.nearest(text, _EACH))
        return list({passage["text"]: dict(passage) for passage in found}.values())

    def _indexed(self) -> Index:
        return Index(Documents(passages(self._corpus, _WORDS, _OVERLAP)))
