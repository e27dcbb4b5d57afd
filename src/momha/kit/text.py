"""Examples as text, text as words, and the form in which labels are compared."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

Example = Mapping[str, Any]
Turns = list[dict[str, str]]
# Scripts without spaces give one word a character, so that word pairs become character pairs.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{UNSPACED}]|[\u0900-\u0dff]+|[^\W_{UNSPACED}]+|[\u2600-\u27bf\U0001f300-\U0001faff]")
_WORD_START = re.compile(rf"(?<=[\s{UNSPACED}])\S")
_PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u2212\u2044", "''\"\"-/")
_CLAUSE_END = re.compile(r"(?<=[.,;!])\s|[\n\u3002\uff0c\uff1b]")
_DENIAL = re.compile(
    r"\b(?:not?|non|never|neither|nor|hardly|wrong|false|nicht|kein\w*|falsch|pas|não|niet|nie|inte|ikke|değil|не|нет|неверно"
    r"|ليس|غير)\b|n['\u2019]t\b|नहीं|[不非没未错?\u274c]|ない|아니|아님|않|ไม่|~~",
    re.IGNORECASE,
)
_RETRACTION_WORDS = 4
_SECTION = 2**16
_DECORATION = " \t\"'`*_.,:;!()[]{}<>\u201c\u201d\u3002"


def as_text(example: Example | str) -> str:
    """Return an example's inputs as one string: the bare value of a single column, else `name: value` lines."""
    if isinstance(example, str):
        return example
    inputs = {name: value for name, value in example.items() if name != "target"}
    texts = {name: transcript(value) if is_conversation(value) else cell_text(value) for name, value in inputs.items()}
    if len(texts) == 1:
        return "".join(texts.values())
    return "\n".join(f"{name}: {text}" for name, text in texts.items())


def cell_text(value: object) -> str:
    """Return one value as a model should read it: a text as it is, and a list, object, boolean or null as JSON."""
    if value is None or isinstance(value, list | tuple | dict | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def is_conversation(value: object) -> bool:
    """Return whether a value is a list of chat messages that can be sent as they are."""
    return isinstance(value, list) and bool(value) and all(map(_is_turn, value))


def transcript(turns: Turns) -> str:
    """Return chat messages as one text: the content of a single one, else `role: content` lines."""
    if len(turns) == 1:
        return turns[0]["content"]
    return "\n".join(f"{turn['role']}: {turn['content']}" for turn in turns)


def sections(text: str) -> Iterator[str]:
    """Yield a text in parts that are cut between words, as a list of all its words takes ten times its memory."""
    start = 0
    while cut := _WORD_START.search(text, start + _SECTION):
        yield text[start : cut.start()]
        start = cut.start()
    yield text[start:]


def words(text: str) -> list[str]:
    """Return a text's words, in lower case."""
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def normalise(text: object) -> str:
    """Return the form in which labels are compared: letter case and spacing do not count."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).casefold().split())


def answer_key(answer: object) -> str:
    """Return the form in which short answers are compared: that of `normalise`, less what only typography changes.

    A power, a fraction and the M of mega stay apart from a digit and from the m of milli.
    """
    text = re.sub("[\u00b2\u00b3\u00b9\u2070\u2074-\u207b]+", r"^\g<0>", str(answer))
    text = re.sub("[\u00bc-\u00be\u2150-\u215e]", r" \g<0>", text)
    text = re.sub(r"(?<=\d)( ?)M(?=(?:[AJVW]|Wh|Hz|Pa)\b)", r"\1mega", text)
    return normalise(text).replace("i\u0307", "i").translate(_PLAIN_MARKS)


def is_denied(text: str, pattern: str) -> bool:
    """Return whether a common word for "not" is in a clause that matches the pattern, in its heading, or just after."""
    is_after = False
    for clause in _CLAUSE_END.split(re.sub(r":\s*\n", ": ", text)):
        rest, count = re.subn(pattern, " ", clause, flags=re.IGNORECASE)
        if (count or (is_after and len(rest.split()) <= _RETRACTION_WORDS)) and _DENIAL.search(rest):
            return True
        is_after = is_after or bool(count)
    return False


def mentioned_labels(text: str, labels: Iterable[str]) -> list[str]:
    """Return the labels whose words are in a text, whatever it says of them."""
    loose = {key: label for label in labels if (key := _loosen(label))}
    return [loose[key] for key in _mentioned(_loosen(text), loose)]


def _is_turn(turn: object) -> bool:
    match turn:
        case {"role": "system" | "user" | "assistant", "content": str(), **more}:
            return not more
    return False


def _loosen(text: str) -> str:
    return normalise(text.replace("_", " ")).strip(_DECORATION)


def _mentioned(text: str, labels: Iterable[str]) -> list[str]:
    """Return the labels in a text. Longer ones claim their words first, so "not spam" is no mention of "spam"."""
    found = []
    for label in sorted((label for label in labels if label in text), key=len, reverse=True):
        text, count = re.subn(rf"(?<![a-z0-9]){re.escape(label)}(?![a-z0-9])", "\0", text)
        if count:
            found.append(label)
    return found
