"""The options of a multiple-choice question."""

import random
import re
import unicodedata
from collections.abc import Sequence
from string import ascii_uppercase

from momha.kit.labels import normalise
from momha.kit.parsing import strip_reasoning
from momha.kit.text import words

_ALONE = re.compile(r"[\s*(\[\"'`]*([A-Za-z])[\s*)\]\"'`.:]*")
# "A" and "I" are also words, so they count only where no word in lower case follows.
_LETTER = r"(?![AI] (?!because|since)[a-z]|I')([A-Z])(?!\w|\)?(?:,| or| and|/) ?\(?[A-Z]\b)"
_STATED = re.compile(
    r"(?:(?i:\b(?:answer|(?:correct|best) (?:option|choice))[\"*]*\s*(?:is\b|:)[\s:*]*+(?:option\s)?)"
    r"|\\boxed\{(?:\\text\{)?)"
    rf"[\s*(\[\"$]*{_LETTER}"
)
_LEADING = re.compile(r"^[*(]*([A-Z])[.):]\**\s", re.MULTILINE)
_REFERS = re.compile(r"\b(?:above|below|these|previous|preceding)\W*$", re.IGNORECASE)
_LONE_CAPITAL = re.compile(r"(?<![A-Za-z0-9\u00c0-\u024f])[A-Z](?![A-Za-z0-9\u00c0-\u024f])")


def letters(options: Sequence[str]) -> list[str]:
    """A, B, C and so on, one for each option."""
    return list(ascii_uppercase[: len(options)])


def lettered(options: Sequence[str]) -> str:
    """The options as lines, such as `A. text`."""
    return "\n".join(f"{letter}. {option}" for letter, option in zip(letters(options), options, strict=True))


def read_letter(reply: str, options: Sequence[str], truncated: bool = False) -> str | None:
    """The letter of the option that an English reply seems to settle on; None if it is cut off or unclear."""
    if truncated:
        return None
    reply, valid = strip_reasoning(reply).strip(), letters(options)
    if (alone := _ALONE.fullmatch(reply)) and alone[1].upper() in valid:
        return alone[1].upper()
    named = [letter for letter, option in zip(valid, options, strict=True) if normalise(option) == normalise(reply)]
    found = named or _STATED.findall(reply)[-1:] or _LEADING.findall(reply)
    return found[0] if len(found) == 1 and found[0] in valid else None


def option_orders(options: Sequence[str], count: int) -> list[list[int]]:
    """Up to `count` orders of the options' positions: as given, then shuffled, unless one option refers to others.

    "None of the above" cannot be told in every language, so the last option stays last, and so does the one before it
    if the two share most of their words, as with "all of the above".
    """
    given, valid = list(range(len(options))), set(letters(options))
    if any(_REFERS.search(option) or len(valid.intersection(lone_capitals(option))) > 1 for option in options):
        return [given]
    last, before = (set(words(option)) for option in ["", "", *options][:-3:-1])
    moved = max(len(given) - (2 if 2 * len(last & before) > max(len(last), len(before)) else 1), 0)
    shuffler, orders = random.Random(0), [given]
    for _ in range(20 * count):
        if (order := shuffler.sample(given[:moved], moved) + given[moved:]) not in orders:
            orders.append(order)
    return orders[:count]


def lone_capitals(text: str) -> list[str]:
    """The capital letters that are no part of a Latin word or of a number."""
    return _LONE_CAPITAL.findall(unicodedata.normalize("NFKC", text))
