"""Turning the bytes of a user's file into text."""

import io
import re
from pathlib import Path

from momha.base.files import read_bytes
from momha.base.text import counted
from momha.errors import InputError

_UNMISTAKABLE = ("utf-8", "utf-8-sig", "utf-16", "utf-32")  # The last three begin with a byte-order mark.
_WINDOWS = ("cp874", "cp932", "cp949", "cp950", "gb18030", *(f"cp{number}" for number in range(1250, 1259)))
_CANDIDATES = (*_UNMISTAKABLE, "utf-16-le", "utf-16-be", "ascii", *_WINDOWS)
_FROM_FIRST_ACCENT = re.compile(r"[^\x00-\x7f][^\r\n]{0,19}")


class Decoder:
    """Reads text files, and keeps track of those that were not UTF-8. `encoding` replaces a guess."""

    def __init__(self, encoding: str | None = None) -> None:
        try:
            b"a".decode(encoding or "utf-8", "replace")
        except (LookupError, ValueError):
            raise InputError(f"Unknown encoding {encoding!r}. Give a name such as cp1252 or shift_jis.") from None
        self._given = encoding
        self._samples: dict[str, dict[Path, str]] = {}  # By encoding and file.

    def read(self, path: Path) -> str:
        """Return a file's text, with its own line ends."""
        data = read_bytes(path)
        found = _detect(data)
        encoding = found if found in _UNMISTAKABLE else self._given or found or "utf-8"
        if encoding in _WINDOWS and not self._given:
            _refuse_damaged_utf8(data, path)
        text = _decoded(data, encoding, path)
        if "\0" in text:
            raise InputError(f"{path} holds NUL characters, as binary files do. If it is text, give --encoding.")
        if not encoding.startswith("utf-8") and not (data.isascii() and len(text) == len(data)):
            self._samples.setdefault(encoding, {})[path] = _sample(text)
        return text

    @property
    def met_other_encodings(self) -> bool:
        """Whether any file so far was not UTF-8."""
        return bool(self._samples)

    def notes(self) -> list[str]:
        """Return a line for each encoding other than UTF-8, with some of the text, so that a wrong guess shows."""
        notes = []
        for encoding, samples in self._samples.items():
            (path, sample), *others = samples.items()
            files = f"{path} and {counted(len(others), 'other file')}" if others else path
            note = f"Read {files} as {encoding}"
            if sample and encoding not in _UNMISTAKABLE:
                note += f", as in {sample!r}. If that is garbled, give the right --encoding"
            notes.append(f"{note}.")
        return notes


def _detect(data: bytes) -> str | None:
    """Return the library's guess. It makes none for ASCII, or for text with many control characters."""
    if b"\0" in data:  # UTF-16 cannot be cut into lines.
        telling = data
    elif data.isascii():
        return None
    else:  # More than a few lines of ASCII would outvote those that tell the code page.
        telling = b"".join(line for at, line in enumerate(io.BytesIO(data)) if at < 3 or not line.isascii())
    import chardet  # It takes 35 ms.

    found = chardet.detect(telling, max_bytes=len(telling), include_encodings=_CANDIDATES, compat_names=False)
    return found["encoding"]


def _decoded(data: bytes, encoding: str, path: Path) -> str:
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"{path} is not {encoding} text (line {line}). Name its encoding with --encoding, or save it as UTF-8."
        ) from None


def _refuse_damaged_utf8(data: bytes, path: Path) -> None:
    """Refuse a UTF-8 file with stray bytes. Read in a code page, its every accent would be two wrong letters."""
    text = data.decode(errors="replace")
    faults = text.count("\ufffd")
    accents = len(text) - len(text.encode("ascii", "ignore")) - faults
    if faults and 2 * accents >= faults:
        line = text.count("\n", 0, text.index("\ufffd")) + 1
        raise InputError(
            f"{path} is UTF-8 in parts, but not in line {line}. Mend that line and any like it, "
            "or name the encoding of the whole file with --encoding."
        )


def _sample(text: str) -> str:
    found = _FROM_FIRST_ACCENT.search(text)
    return text[max(0, found.start() - 10) : found.end()].splitlines()[-1].strip() if found else ""
