"""promptfoo's plain assertions: reading them, and checking a prediction against them as promptfoo does."""

import csv
import json
import re
from typing import Any

from momha.data.columns import as_answer, decoded
from momha.errors import InputError

Assertion = dict[str, Any]  # A `type` and a `value`.
_LISTING = ("contains-any", "contains-all", "icontains-any", "icontains-all")
_TYPES = ("equals", "contains", "icontains", "starts-with", "regex", *_LISTING)
# In a table, a cell that does not begin with a type is the whole answer. Some types need no value.
_TYPED = re.compile(r"([a-z][a-z0-9-]*)(?:\([\d.]+\)(?::|$)|:(?!//))(.*)", re.DOTALL)
_VALUELESS = re.compile(r"(not-)?((is|contains|context)-[a-z-]+|[a-z]+-relevance|moderation|guardrails)")
_OTHER_WAYS = "Take it out, or score the rows yourself with --scorer"


def read_assertions(cell: Any) -> list[Assertion]:
    """Read a test's assertions, each an object or the text of a table's cell."""
    given = cell if isinstance(cell, list) else [cell]
    return [_checked(each if isinstance(each, dict) else _from_text(each)) for each in given if as_answer(each)]


def only_equals(assertions: list[Assertion]) -> bool:
    """Return whether all the assertions are of the type `equals`."""
    return all(each["type"] == "equals" for each in assertions)


def example_answer(assertions: list[Assertion]) -> str:
    """Return an answer for `learn`, made of what the assertions ask for. It is empty if that would not pass."""
    wanted = {name: [each["value"] for each in assertions if each["type"] == name] for name in _TYPES}
    parts = [*wanted["starts-with"], *wanted["contains"], *wanted["icontains"]]
    parts += [text for name in _LISTING for texts in wanted[name] for text in texts[: 1 if "any" in name else None]]
    answer = _as_text(wanted["equals"][0]) if wanted["equals"] else ", ".join(dict.fromkeys(parts))
    return "" if failed(assertions, answer) else answer


def failed(assertions: list[Assertion], prediction: Any) -> list[Assertion]:
    """Return the assertions that the prediction does not satisfy."""
    output = prediction if isinstance(prediction, str) else json.dumps(prediction, ensure_ascii=False)
    return [
        each
        for each in assertions
        if _holds(each["type"].removeprefix("not-"), each["value"], output) == each["type"].startswith("not-")
    ]


def _from_text(cell: Any) -> Assertion:
    text = _as_text(cell).strip()
    if typed := _TYPED.fullmatch(text):
        return {"type": typed[1], "value": typed[2].strip()}
    return {"type": text} if _VALUELESS.fullmatch(text) else {"type": "equals", "value": text}


def _checked(given: Assertion) -> Assertion:
    name, value = str(given.get("type")), given.get("value")
    test = name.removeprefix("not-")
    if test not in _TYPES:
        raise InputError(
            f"momha cannot check the assertion {name!r:.60}, only {', '.join(_TYPES)} and their not- forms. "
            f"{_OTHER_WAYS}. If it is plain text, put 'equals:' before it"
        )
    if "transform" in given or as_answer(given.get("weight")) in ("0", "0.0"):
        raise InputError(f"momha cannot check an assertion with a transform or a weight of 0. {_OTHER_WAYS}")
    if re.search(r"file://|\{\{.*\}\}|\{%", value if isinstance(value, str) else " ".join(map(str, _listed(value)))):
        raise InputError(f"the assertion {name} takes its value from a file or a template. Write the value itself")
    if test in _LISTING:
        parts = next(csv.reader([value.replace("\n", " ")], skipinitialspace=True)) if isinstance(value, str) else value
        value = [text for part in _listed(parts) if (text := _as_text(part).strip())]
    elif not (test == "equals" and isinstance(value, list | dict)):
        value = _as_text(value) if isinstance(value, str | int | float) else ""
    if value == "" or (value == [] and test in _LISTING):
        raise InputError(f"the assertion {name} needs text as its value")
    if test == "regex":
        try:
            _pattern(str(value))
        except (re.error, OverflowError, RecursionError) as error:
            raise InputError(f"Python cannot read the regex {value!r:.80}: {error}") from None
    return {"type": name, "value": value}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else as_answer(value)


def _pattern(regex: str) -> re.Pattern[str]:
    """Compile a JavaScript regex, which names a group without the P, and whose classes are ASCII."""
    return re.compile(re.sub(r"\(\?<(?=[A-Za-z_])", "(?P<", regex), re.ASCII)


def _holds(test: str, value: Any, output: str) -> bool:
    if test == "equals":
        return bool(value == (output if isinstance(value, str) else decoded(output)))
    if test == "regex":
        return _pattern(value).search(output) is not None
    if test == "starts-with":
        return output.startswith(value)
    found = (text.lower() in output.lower() if test.startswith("i") else text in output for text in _listed(value))
    return any(found) if test.endswith("any") else all(found)
