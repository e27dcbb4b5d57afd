"""Labels and a question's options: writing them, and reading them without a call where a reply leaves no doubt."""

import random
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from string import ascii_uppercase

from momha.kit.parsing import (
    ANSWER_IS,
    USUAL_NAMES,
    final_parts,
    named_parts,
    plain_label,
    strip_reasoning,
)
from momha.kit.text import mentioned_labels, words

Plain = Callable[[str], str | None]
_OPENING_END = re.compile(r"\n|(?<=[^\W\d]{2})[.!] ")
_REFERS = re.compile(r"\b(?:above|below|these|previous|preceding)\W*$", re.IGNORECASE)
_LONE_CAPITAL = re.compile(r"(?<![A-Za-z0-9\u00c0-\u024f])[A-Z](?![A-Za-z0-9\u00c0-\u024f])")


def sure_choice(text: str, prompt: str, plain: Plain, mentioned: Callable[[str], list[str]]) -> str | None:
    """Return the choice that a text is, or that is all of a part with a name from the prompt."""
    if found := plain(text):
        return found
    parts = final_parts(text, prompt)
    stated, others = {plain(part) for part in parts} - {None}, [part for part in parts if not plain(part)]
    # Another part that is one word may be the real answer, and this one the reason for it.
    if len(stated) != 1 or any(part.isalpha() for part in others):
        return None
    # Reasoning may mention other answers, if it comes before the only named part.
    return stated.pop() if len(parts) == 1 or set(mentioned(text)) <= stated else None


def stated_choices(text: str, prompt: str, plain: Plain) -> set[str]:
    """Return the choices that a text gives under names from the prompt."""
    return {found for part in named_parts(text, prompt) if (found := plain(part.partition("\n")[0]))}


def sure_label(reply: str, labels: Iterable[str], truncated: bool = False) -> str | None:
    """Return the label that a reply is, or ends by calling its answer; else None.

    A label among other words is not read, as they may deny it: `Reader.label` asks the model what they mean.
    A truncated reply has no end, so there a label counts that opens it as a sentence of its own.
    """
    text, labels = with_named_answer(reply), list(labels)

    def plain(part: str) -> str | None:
        return plain_label(part, labels)

    if not truncated:
        return sure_choice(text, USUAL_NAMES, plain, lambda _: mentioned_labels(text, labels))
    opening, *rest = _OPENING_END.split(text, maxsplit=1)
    found = plain(opening) if rest else None
    return found if found and mentioned_labels(text, labels) == [found] else None


def letters(options: Sequence[str]) -> list[str]:
    """Return A, B, C and so on, one for each option."""
    return list(ascii_uppercase[: len(options)])


def lettered(options: Sequence[str]) -> str:
    """Return the options as lines, such as `A. text`."""
    return "\n".join(f"{letter}. {option}" for letter, option in zip(letters(options), options, strict=True))


def option_orders(options: Sequence[str], count: int) -> list[list[int]]:
    """Return up to `count` orders of the options' positions: as given, then shuffled, unless one option refers to
    others.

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
    """Return the letters of the options that a text names, by letter or in words, whatever it says of them."""
    alone, named = lone_capitals(text), mentioned_labels(text, options)
    return [
        letter for letter, option in zip(letters(options), options, strict=True) if letter in alone or option in named
    ]


def lone_capitals(text: str) -> list[str]:
    """Return the capital letters that are no part of a Latin word or of a number."""
    return _LONE_CAPITAL.findall(unicodedata.normalize("NFKC", text))


def with_named_answer(reply: str) -> str:
    """Return the reply with "The answer is B" written as `answer: B`."""
    return re.sub(ANSWER_IS, "\nanswer: ", strip_reasoning(reply)).strip()
