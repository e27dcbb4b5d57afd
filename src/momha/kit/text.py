"""Examples as text, and text as words."""

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

Example = Mapping[str, Any]
Turns = list[dict[str, str]]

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
    texts = {name: transcript(value) if is_conversation(value) else cell_text(value) for name, value in inputs.items()}
    if len(texts) == 1:
        return "".join(texts.values())
    return "\n".join(f"{name}: {text}" for name, text in texts.items())


def cell_text(value: object) -> str:
    """One value as a model should read it: a text as it is, and a list, object, boolean or null as JSON."""
    if value is None or isinstance(value, list | tuple | dict | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def is_conversation(value: object) -> bool:
    """Whether a value is a list of chat messages that can be sent as they are."""
    return isinstance(value, list) and bool(value) and all(map(_is_turn, value))


def _is_turn(turn: object) -> bool:
    match turn:
        case {"role": "system" | "user" | "assistant", "content": str(), **more}:
            return not more
    return False


def transcript(turns: Turns) -> str:
    """Chat messages as one text: the content of a single one, else `role: content` lines."""
    if len(turns) == 1:
        return turns[0]["content"]
    return "\n".join(f"{turn['role']}: {turn['content']}" for turn in turns)


def sections(text: str) -> Iterator[str]:
    """A text in parts that are cut between words, as a list of all its words takes ten times its memory."""
    start = 0
    while cut := _WORD_START.search(text, start + _SECTION):
        yield text[start : cut.start()]
        start = cut.start()
    yield text[start:]


def words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())
