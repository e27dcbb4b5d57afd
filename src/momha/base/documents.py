"""A corpus that takes no memory until its documents are read."""

import codecs
import threading
import weakref
from array import array
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import SpooledTemporaryFile, gettempdir
from typing import Any, overload

from momha.base.json_lines import all_decoded, decoded, encoded
from momha.errors import InputError, StoppedError

Document = dict[str, Any]

_MOST_IN_MEMORY = 2**23
_BLOCK = 2**20


class Documents(Sequence[Document]):
    """Dicts with a `text`, as JSON Lines in a temporary file without a name. Each reading gives new dicts."""

    def __init__(self, documents: Iterable[Document] = ()) -> None:
        self._file, self._lock = SpooledTemporaryFile(_room_in_memory()), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._bounds = array("q", [0])
        self.lengths = array("q")  # Of the texts.
        for document in documents:
            self._add(encoded(document), len(document["text"]))

    @staticmethod
    def of(documents: Iterable[Document]) -> "Documents":
        """Return the documents as this class, without a copy if they are."""
        return documents if isinstance(documents, Documents) else Documents(documents)

    @staticmethod
    def read(path: Path) -> "Documents":
        """Read a JSON Lines file into a copy, so that the file may change."""
        documents = Documents()
        try:
            with path.open("rb") as lines:
                for line in lines:
                    if not line.isspace():
                        length = len(decoded(line)["text"])
                        ending = b"" if line.endswith(b"\n") else b"\n"
                        documents._add([line.removeprefix(codecs.BOM_UTF8), ending], length)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{path} is damaged: document {len(documents) + 1} is no JSON object with a text."
            ) from None
        return documents

    def start(self, characters: int) -> "Documents":
        """Return the first documents, cut off after so many characters of text."""
        if sum(self.lengths) <= characters:
            return self
        first = []
        for document in self:
            first.append(document | {"text": document["text"][:characters]})
            if (characters := characters - len(document["text"])) <= 0:
                break
        return Documents(first)

    def blocks(self) -> Iterator[bytes]:
        """Yield the JSON Lines, cut anywhere."""
        return (self._bytes(at, at + _BLOCK) for at in range(0, self._bounds[-1], _BLOCK))

    def __len__(self) -> int:
        return len(self.lengths)

    @overload
    def __getitem__(self, at: int) -> Document: ...
    @overload
    def __getitem__(self, at: slice) -> list[Document]: ...
    def __getitem__(self, at: int | slice) -> Document | list[Document]:
        places = range(len(self))[at]
        found: Document | list[Document]
        found = decoded(self._line(places)) if isinstance(places, int) else list(all_decoded(map(self._line, places)))
        return found

    def __iter__(self) -> Iterator[Document]:
        return all_decoded(map(self._line, range(len(self))))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Documents | list):
            return NotImplemented
        return len(self) == len(other) and all(ours == theirs for ours, theirs in zip(self, other, strict=True))

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_lines, (list(map(self._line, range(len(self)))), self.lengths)

    def _add(self, line: Iterable[bytes], length: int) -> None:
        try:
            self._bounds.append(self._bounds[-1] + sum(map(self._file.write, line)))
            self._file.flush()
        except OSError as error:
            raise StoppedError(f"Cannot keep the corpus in a temporary file: {error.strerror}. Set TMPDIR.") from None
        self.lengths.append(length)

    def _line(self, at: int) -> bytes:
        return self._bytes(self._bounds[at], self._bounds[at + 1])

    def _bytes(self, start: int, end: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(end - start)


def _room_in_memory() -> int:
    """Return the bytes to keep in memory: 0, which is no limit, where no temporary folder can be written."""
    try:
        gettempdir()
    except OSError:
        return 0
    return _MOST_IN_MEMORY


def _from_lines(lines: list[bytes], lengths: Sequence[int]) -> Documents:
    documents = Documents()
    for line, length in zip(lines, lengths, strict=True):
        documents._add([line], length)
    return documents
