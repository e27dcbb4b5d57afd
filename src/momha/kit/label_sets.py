"""Sets of labels: writing them, reading them out of a reply, finding examples for them, and voting on them."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from momha.kit.parsing import plain_json, plain_label
from momha.kit.text import Example, normalise

if TYPE_CHECKING:  # It loads numpy, which reading labels does not need.
    from momha.kit.retrieval import Index

_FENCE = re.compile(r"^```.*$", re.MULTILINE)
_JSON_START = re.compile(r"""\[\s*["']|\{\s*["']""")
_BULLET = re.compile(r"^(?:[-*\u2022]|\d+[.)])\s+")
_HEADING = re.compile(r":(?:\s|$)|\uff1a")
_FULL_WIDTH = {";": "\uff1b", ",": "\uff0c"}
_NOTHING = ("[]", "none", "none.")
_PAIRS = 2
_VOTERS = 20


def write_labels(labels: Sequence[str], config: Mapping[str, Any]) -> str:
    """Return a set as text that is read back exactly: one label a line, or else a JSON list."""
    lines = "\n".join(labels)
    is_exact = plain_labels(lines, config, as_lines=True) == list(labels)
    return lines if is_exact else json.dumps(labels, ensure_ascii=False)


def plain_labels(text: str, config: Mapping[str, Any], as_lines: bool = False) -> list[str] | None:
    """Return the labels that a text consists of, as JSON or as a list of items; None if it may say anything more.

    Outside JSON an unlisted item may be a sentence, or a word for "none", unless the model was asked `as_lines`.
    """
    if normalise(text) in _NOTHING and not plain_label(text, config["labels"]):
        return []
    value = plain_json(text)
    if isinstance(value, dict) and len(value) == 1:
        (value,) = value.values()
    if isinstance(value, list) and all(isinstance(each, str | int | float) for each in value):
        items, at_its_word = [item for each in value if (item := str(each).strip())], True
    else:
        lines = "\n".join(_BULLET.sub("", line.strip()) for line in _FENCE.sub("", text).splitlines())
        items = _separated(lines, config["separators"])
        at_its_word = as_lines and not _HEADING.search(text) and not _JSON_START.search(text)
        if not items:
            return None
    found = [plain_label(item, config["labels"]) for item in items]
    if None in found and not (config["other_labels"] and at_its_word):
        return None
    return list(dict.fromkeys(label or item for label, item in zip(found, items, strict=True)))


def covering_sets(index: "Index", query: Example | str, count: int) -> list[Example]:
    """Return up to `count` examples: close pairs whose sets differ, then the closest of each label not yet shown."""
    found = index.contrastive(query, _PAIRS)[:count]
    shown = {label for example in found for label in example["target"]}
    for example in index.nearest(query, sys.maxsize):
        if len(found) < count and not shown.issuperset(example["target"]):
            found.append(example)
            shown.update(example["target"])
    return found


def witnesses(index: "Index", query: Example | str, draft: Iterable[str], count: int) -> list[Example]:
    """Return the `count` closest examples that share a label with a drafted set, then the `count` closest that share
    none.
    """
    drafted = set(draft)
    sides: dict[bool, list[Example]] = {True: [], False: []}
    for example in index.nearest(query, sys.maxsize):
        agrees = not drafted.isdisjoint(example["target"]) if drafted else not example["target"]
        sides[agrees].append(example)
    return sides[True][:count] + sides[False][:count]


def voted_labels(index: "Index", query: Example | str) -> list[str]:
    """Return the labels with over half the leader's votes among the closest examples, the leader first; [] if "none"
    leads.

    The closest example has one vote, the second a half, and so on.
    """
    votes: dict[str | None, float] = defaultdict(float)
    for rank, example in enumerate(index.nearest(query, _VOTERS), 1):
        for label in example["target"] or [None]:
            votes[label] += 1 / rank
    ranked = sorted(votes, key=lambda label: -votes[label])
    if not ranked or ranked[0] is None:
        return []
    return [label for label in ranked if label is not None and 2 * votes[label] > votes[ranked[0]]]


def _separated(text: str, separators: str) -> list[str]:
    marks = re.escape(separators + "".join(_FULL_WIDTH.get(mark, "") for mark in separators))
    return [item.strip() for item in re.split(f"[\n{marks}]", text) if item.strip()]
