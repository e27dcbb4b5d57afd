"""The options of a multiple-choice question."""

import random
import re
import unicodedata
from collections.abc import Sequence
from string import ascii_uppercase

from momha.kit.labels import mentioned_labels
from momha.kit.text import words

_REFERS = re.compile(r"\b(?:above|below|these|previous|preceding)\W*$", re.IGNORECASE)
_LONE_CAPITAL = re.compile(r"(?<![A-Za-z0-9\u00c0-\u024f])[A-Z](?![A-Za-z0-9\u00c0-\u024f])")


def letters(options: Sequence[str]) -> list[str]:
    """A, B, C and so on, one for each option."""
    return list(ascii_uppercase[: len(options)])


def lettered(options: Sequence[str]) -> str:
    """The options as lines, such as `A. text`."""
    return "\n".join(f"{letter}. {option}" for letter, option in zip(letters(options), options, strict=True))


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


def mentioned_letters(text: str, options: Sequence[str]) -> list[str]:
    """The letters of the options that a text names, by letter or in words, whatever it says of them."""
    alone, named = lone_capitals(text), mentioned_labels(text, options)
    return [
        letter for letter, option in zip(letters(options), options, strict=True) if letter in alone or option in named
    ]


def lone_capitals(text: str) -> list[str]:
    """The capital letters that are no part of a Latin word or of a number."""
    return _LONE_CAPITAL.findall(unicodedata.normalize("NFKC", text))
