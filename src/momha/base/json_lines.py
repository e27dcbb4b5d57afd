"""Values as lines of JSON, and back. The worker uses this too, so it imports little.

One emoji makes Python hold a whole string at four bytes a character. So a document's long text is converted in
parts, and its JSON is never a string.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

_LONG = 2**20
_TEXT, _END = b', "text": "', b'"}\n'
_SAFE_CUT = re.compile(rb"[ n]")  # Neither stands in the middle of an escape or a character.
_readable = json.JSONEncoder(ensure_ascii=False).encode


def encoded(value: object) -> Iterator[bytes]:
    """Yield a value's line, in one or more parts."""
    text = value.get("text") if isinstance(value, dict) else None
    if isinstance(value, dict) and isinstance(text, str) and len(text) > _LONG and list(value)[-1] == "text":
        yield _bytes(value | {"text": ""}).removesuffix(b'"}')
        yield from (_bytes(text[at : at + _LONG])[1:-1] for at in range(0, len(text), _LONG))
        yield _END
    else:
        yield _bytes(value) + b"\n"


def decoded(line: bytes) -> Any:
    """Return a line's value."""
    if len(line) > _LONG and line.endswith(_END) and (key := line.rfind(_TEXT)) > 0:
        start = key + len(_TEXT)
        with suppress(ValueError):  # Other fields follow the text.
            return json.loads(line[:start] + _END) | {"text": _unescaped(line, start, len(line) - len(_END))}
    return json.loads(line)


def all_decoded(lines: Iterable[bytes]) -> Iterator[Any]:
    """Yield the lines' values. Short ones are read many at once, which is quicker and lets them share their keys."""
    waiting, size = [], 0
    for line in lines:
        waiting.append(line)
        if (size := size + len(line)) > _LONG:
            yield from json.loads(b"[%b]" % b",".join(waiting[:-1]))
            yield decoded(line)
            waiting, size = [], 0
    yield from json.loads(b"[%b]" % b",".join(waiting))


def _bytes(value: object) -> bytes:
    return _readable(value).encode(errors="backslashreplace")


def _unescaped(line: bytes, start: int, end: int) -> str:
    text = bytearray()
    while start < end:
        cut = found.end() if (found := _SAFE_CUT.search(line, start + _LONG, end)) else end
        text += json.loads(b'"%b"' % line[start:cut]).encode(errors="surrogatepass")
        start = cut
    return text.decode(errors="surrogatepass")
