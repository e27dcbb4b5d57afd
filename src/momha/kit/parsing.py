"""Getting structure out of a reply: its JSON, and what it states so plainly that reading it needs no language."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import json_repair

from momha.kit.text import normalise

# What a reply may call its answer, where the prompt is not known.
USUAL_NAMES = "<answer> final answer: label: labels: category: class: tags:"
# Only where a clause starts with it: words before it may deny it, as in "I doubt that the answer is".
ANSWER_IS = (
    r"(?i:(?:^|(?<=[\n.,:;!]))[ *#]{0,6}(?:(?:so|thus|hence|therefore|and) )?(?:the |my )?(?:final |correct |best )?"
    r"answer(?: is\b[*:]*+|\**:\**+)\s*+)"
)
# Repair reads ahead from every open bracket, so a model that is stuck on "{{{" would take quadratic time.
_MOST_OPEN = 100
_BRACKET = re.compile(r"[][(){}]")
_OPENER = {"]": "[", ")": "(", "}": "{"}
_WRAPPED = re.compile(
    r"```(?:\w*\n)?(.*)```|\\[a-z]+\{(.*)\}|\\[(\[](.*)\\[)\]]|\((.*)\)|\[(.*)\]|\$(.*)\$|\*(.*)\*|_(.*)_|`(.*)`"
    r"""|["'\u201c\u201e\u00ab\u300c](.*)["'\u201c\u201d\u00bb\u300d]|(.*)[.!\u3002]""",
    re.DOTALL,
)
_DEEPEST = 8
_MARKUP = re.compile(r"""[\s*_`#"'\u201c\u201d\u201e-]""")
_COLON = re.compile(r"[:\uff1a](?:\*\*)?")
_CLAUSE_END = re.compile(r"[.!?\n\u3002\uff01\uff1f]")
_LONGEST_NAME = 60


def strip_reasoning(reply: str) -> str:
    """Return the reply after its `<think>` block. One that was cut off while thinking holds no answer."""
    if "</think>" in reply:
        return reply.rpartition("</think>")[2].lstrip()
    return "" if reply.lstrip().startswith("<think>") else reply


def parse_json(reply: str) -> Any:
    """Return the JSON value in a reply, despite code fences, chatter or small slips; None if there is none."""
    reply = strip_reasoning(reply)
    for parse in (json.loads, _repair):
        try:
            value = parse(reply)
        except (ValueError, RecursionError):
            continue
        return None if value == "" else value
    return None


def layers(text: str) -> Iterator[str]:
    """Yield the text, and then what is inside each pair of quotes, brackets or other markup around all of it."""
    for _ in range(_DEEPEST):
        yield (text := text.strip())
        if not (wrapped := _WRAPPED.fullmatch(text)):
            return
        text = wrapped[wrapped.lastindex or 0]


def plain_label(text: str, labels: Sequence[str]) -> str | None:
    """Return the label that a text is, but for letter case, spacing and markup around it; None if it says anything
    more.
    """
    if text in labels:
        return text
    for layer in layers(text):
        key = _label_key(layer)
        same = [layer] if layer in labels else [label for label in labels if _label_key(label) == key]
        if same:
            return same[0] if len(same) == 1 else None
    return None


def framed_label(prediction: object, labels: Sequence[str], frames: Sequence[Sequence[str]] = ()) -> object:
    """Return the label that a prediction is, alone or between the two texts of a frame; or else the prediction as it
    is.
    """
    text = normalise(prediction)
    for before, after in [("", ""), *frames] if isinstance(prediction, str) else ():
        is_framed = text.startswith(before) and text.endswith(after)
        if is_framed and (label := plain_label(text[len(before) : len(text) - len(after)], labels)):
            return label
    return prediction


def plain_letter(text: str, options: dict[str, str]) -> str | None:
    """Return the letter of the option that a text is: its letter, its own text, or both."""
    for layer in layers(unicodedata.normalize("NFKC", text)):
        if (letter := layer.removesuffix(")").upper()) in options:
            return letter
        both = re.fullmatch(r"\(?([A-Za-z])[.):]\s*(.+)", layer)
        if both and (letter := both[1].upper()) in options and plain_label(both[2], [options[letter]]):
            return letter
    named = plain_label(text, list(options.values()))
    found = [letter for letter, option in options.items() if option == named]
    return found[0] if len(found) == 1 else None


def named_parts(reply: str, prompt: str) -> list[str]:
    """Return the parts of a reply that have a name from the prompt: JSON values, the text in tags, or what follows
    `name:`.
    """
    asked = _unmarked(prompt)
    if isinstance(record := plain_json(reply), dict):
        values = [value for name, value in record.items() if _unmarked(name) in asked]
        return [value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in values]
    tags = dict.fromkeys(re.findall(r"</?(\w+)>", prompt))
    if tagged := [part.partition(f"</{tag}>")[0].strip() for tag in tags for part in reply.split(f"<{tag}>")[1:]]:
        return tagged
    names = []
    for colon in _COLON.finditer(reply):
        name = _CLAUSE_END.split(reply[max(colon.start() - _LONGEST_NAME, 0) : colon.start()])[-1]
        if _unmarked(name) and f"{_unmarked(name)}:" in asked:
            names.append((colon.start() - len(name), colon.end()))
    ends = [*(start for start, _ in names[1:]), len(reply)]
    return [part for (_, start), end in zip(names, ends, strict=False) if (part := reply[start:end].strip())]


def final_parts(reply: str, prompt: str) -> list[str]:
    """Return the named parts, unless a field or words that the prompt has no name for follow: they may retract."""
    if isinstance(record := plain_json(reply), dict):
        unasked = [name for name in record if _unmarked(name) not in _unmarked(prompt)]
        is_reasoning = all(isinstance(record[name], str | list) for name in unasked)
        is_final = is_reasoning and unasked == list(record)[: len(unasked)]
    else:
        ends = [f"</{tag}>" for tag in re.findall(r"</?(\w+)>", prompt)]
        is_final = not any(end in reply for end in ends) or reply.rstrip("`. \n").endswith(tuple(ends))
    return named_parts(reply, prompt) if is_final else []


def plain_json(reply: str) -> object:
    """Return the JSON value that a reply is, in a code fence or not; None if it says anything more."""
    with suppress(ValueError, RecursionError):
        return json.loads(re.sub(r"\A```\w*|```\Z", "", reply.strip()))
    return None


def _repair(text: str) -> Any:
    unclosed = dict.fromkeys(_OPENER.values(), 0)
    for bracket in _BRACKET.findall(text):
        opener = _OPENER.get(bracket, bracket)
        unclosed[opener] = max(unclosed[opener] + (1 if bracket == opener else -1), 0)
        if unclosed[opener] > _MOST_OPEN:
            return None
    return json_repair.loads(text)


def _label_key(text: str) -> str:
    return normalise(text.replace("_", " "))


def _unmarked(text: str) -> str:
    return _MARKUP.sub("", normalise(text))
