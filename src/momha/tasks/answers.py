"""What a column of answers holds: labels, short texts, or lists of acceptable answers."""

import re
from typing import Any

from momha.kit import normalise
from momha.kit.text import words
from momha.tasks.columns import ANSWER_NAMES, as_answer
from momha.tasks.structured import decoded

_LISTING_NAME = re.compile(
    r"ideal|aliases|((accept(able|ed)|correct|valid|gold(en)?|expected|reference)[ _-]?)?answers"
)
_TOOLS_NAME = re.compile(
    r"__expected\d*|assert|accept|assistant|chosen|completion|content|message|(expected|preferred)[ _]?output"
)
_SHORT_WORDS, _MOST = 6, 0.8


def are_labels(answers: list[Any]) -> bool:
    return 2 * len({normalise(as_answer(answer)) for answer in answers}) <= len(answers)


def are_short(answers: list[Any]) -> bool:
    """Short enough for a right reply to equal them."""
    return sum(len(words(as_answer(answer))) <= _SHORT_WORDS for answer in answers) >= _MOST * len(answers)


def is_listing_name(path: str) -> bool:
    """Whether the name says that a list under it holds acceptable answers, and not the parts of one."""
    return any(_LISTING_NAME.fullmatch(step) for step in normalise(path).split("."))


def subject_of(path: str) -> str:
    """What an answer column's name tells of the task, as `sentiment` does. Empty for `label`, `ideal` and the like."""
    name = path.rpartition(".")[2]
    says_nothing = normalise(name) in ANSWER_NAMES or is_listing_name(name) or _TOOLS_NAME.fullmatch(normalise(name))
    return "" if says_nothing or name.lstrip("-").isdigit() else name


def listed_answers(cell: Any, from_text: bool) -> list[Any] | None:
    """A cell's answers if it lists them. Written as text, a list of numbers is one answer."""
    if from_text and isinstance(cell, str):
        cell = decoded(cell)
        if not (isinstance(cell, list) and all(isinstance(each, str) for each in cell)):
            return None
    if isinstance(cell, list) and all(each is None or isinstance(each, str | int | float) for each in cell):
        return list({as_answer(each): each for each in cell if as_answer(each)}.values())
    return None
