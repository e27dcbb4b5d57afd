"""Examples as text, and text as words."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

Example = Mapping[str, Any]

# Scripts without spaces give one word a character, so that word pairs become character pairs.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{UNSPACED}]|[\u0900-\u0dff]+|[^\W_{UNSPACED}]+|[\u2600-\u27bf\U0001f300-\U0001faff]")
_WORD_START = re.compile(rf"(?<=[\s{UNSPACED}])\S")
_SECTION = 2**16


def as_text(example: Example | str) -> str:
    """An example's inputs as one string: the bare value of a single column, else `name: value` lines."""
    if isinstance(example, str):
        return example
    inputs = {name: value for name, value in example.items() if name != "target"}
    if len(inputs) == 1:
        return str(*inputs.values())
    return "\n".join(f"{name}: {value}" for name, value in inputs.items())


def sections(text: str) -> Iterator[str]:
    """A text in parts that are cut between words, as a list of all its words takes ten times its memory."""
    start = 0
    while cut := _WORD_START.search(text, start + _SECTION):
        yield text[start : cut.start()]
        start = cut.start()
    yield text[start:]


def words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())
