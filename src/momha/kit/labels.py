"""The form in which labels are compared, and finding their words in a text."""

import re
import unicodedata
from collections.abc import Iterable

_DECORATION = " \t\"'`*_.,:;!()[]{}<>\u201c\u201d\u3002"


def normalise(text: object) -> str:
    """The form in which labels are compared: letter case and spacing do not count."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).casefold().split())


def mentioned_labels(text: str, labels: Iterable[str]) -> list[str]:
    """The labels whose words are in a text, whatever it says of them."""
    loose = {key: label for label in labels if (key := _loosen(label))}
    return [loose[key] for key in _mentioned(_loosen(text), loose)]


def _loosen(text: str) -> str:
    return normalise(text.replace("_", " ")).strip(_DECORATION)


def _mentioned(text: str, labels: Iterable[str]) -> list[str]:
    """Longer labels claim their words first, so "not spam" is no mention of "spam"."""
    found = []
    for label in sorted((label for label in labels if label in text), key=len, reverse=True):
        text, count = re.subn(rf"(?<![a-z0-9]){re.escape(label)}(?![a-z0-9])", "\0", text)
        if count:
            found.append(label)
    return found
