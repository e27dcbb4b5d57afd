"""Reading a label out of a model's reply."""

import re
import unicodedata
from collections.abc import Iterable

from rapidfuzz import fuzz, process

from momha.kit.parsing import strip_reasoning

_DECORATION = " \t\"'`*_.,:;!()[]{}<>\u201c\u201d\u3002"
_VERDICT = re.compile(r"\b(?:answer|label|category|class)\b[\"'*]*\s*(?:is\b:?|:|=)\s*(\"[^\"\n]+\"|.*)", re.IGNORECASE)
_CLAUSE_END = re.compile(r"\n|[.:!] ")
_MISSPELLING_SCORE = 90
_LONGEST_COMPARED = 500


def normalise(text: object) -> str:
    """The form in which labels are compared: letter case and spacing do not count."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).casefold().split())


def match_label(reply: str, labels: Iterable[str], truncated: bool = False) -> str | None:
    """The one label that a reply mentions, or None if it mentions none or several. It cannot tell a negation.

    A truncated reply may be thinking aloud, so only a label that stands alone at its start counts.
    """
    reply = strip_reasoning(reply).strip()
    labels = list(labels)
    if reply in labels and not truncated:
        return reply
    exact = {normalise(label): label for label in labels}
    loose = {_loosen(label): label for label in labels if _loosen(label)}
    if truncated:
        opening, *rest = _CLAUSE_END.split(reply, maxsplit=1)
        return loose.get(_loosen(opening)) if rest else None
    for part in (reply, *_VERDICT.findall(reply)[-1:]):
        if found := exact.get(normalise(part)) or loose.get(_loosen(part)):
            return found
    for part in (*_VERDICT.findall(reply)[-1:], reply):
        if mentioned := _mentioned(_loosen(part), loose):
            return loose[mentioned[0]] if len(mentioned) == 1 else None
    close = process.extract(_loosen(reply), list(loose), scorer=fuzz.ratio, score_cutoff=_MISSPELLING_SCORE)
    return loose[close[0][0]] if len(close) == 1 else None


def closest_label(reply: str, labels: Iterable[str], truncated: bool = False) -> str | None:
    """Like `match_label`, but in doubt about a whole reply it takes the label spelled most like it."""
    labels = list(labels)
    if (found := match_label(reply, labels, truncated)) or truncated:
        return found
    text = _loosen(strip_reasoning(reply))[:_LONGEST_COMPARED]
    return max(labels, key=lambda label: fuzz.WRatio(text, _loosen(label)))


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
