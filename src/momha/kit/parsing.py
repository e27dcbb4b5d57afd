"""Getting structure out of free text."""

import json
import re
from typing import Any

import json_repair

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


def strip_reasoning(reply: str) -> str:
    """The reply after its `<think>` block. One that was cut off while thinking holds no answer."""
    if "</think>" in reply:
        return reply.rpartition("</think>")[2].lstrip()
    return "" if reply.lstrip().startswith("<think>") else reply


def parse_json(reply: str) -> Any:
    """The JSON value in a reply, despite code fences, chatter or small slips; None if there is none."""
    reply = strip_reasoning(reply)
    for parse in (json.loads, _repair):
        try:
            value = parse(reply)
        except (ValueError, RecursionError):
            continue
        return None if value == "" else value
    return None


def _repair(text: str) -> Any:
    unclosed = dict.fromkeys(_OPENER.values(), 0)
    for bracket in _BRACKET.findall(text):
        opener = _OPENER.get(bracket, bracket)
        unclosed[opener] = max(unclosed[opener] + (1 if bracket == opener else -1), 0)
        if unclosed[opener] > _MOST_OPEN:
            return None
    return json_repair.loads(text)
