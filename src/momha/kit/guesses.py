"""Reading a reply without a call, for a harness that would rather guess than pay for `Reader`'s.

Where a reply leaves doubt, these take the one answer that it mentions, unless a common word for "not" stands beside it.
They cannot know every way to deny something, so no harness that momha writes relies on them.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rapidfuzz import fuzz

from momha.kit.label_sets import plain_labels
from momha.kit.matching import letters, mentioned_letters, stated_choices, sure_choice, sure_label, with_named_answer
from momha.kit.parsing import USUAL_NAMES, final_parts, plain_letter, strip_reasoning
from momha.kit.text import is_denied, mentioned_labels, normalise, words

_VERDICT = re.compile(r"\b(?:answer|label|category|class)\b[\"'*]*\s*(?:is\b:?|:|=)\s*(\"[^\"\n]+\"|.*)", re.IGNORECASE)
_LEADING = re.compile(r"^[*(]*([A-Z])[.):]\**\s", re.MULTILINE)
_LONGEST_COMPARED = 500


def match_label(reply: str, labels: Iterable[str], truncated: bool = False) -> str | None:
    """Return the one label that a reply gives or mentions, or None. It guesses; `Reader.label` asks the model."""
    labels, text = list(labels), strip_reasoning(reply)
    if (found := sure_label(reply, labels, truncated)) or truncated:
        return found
    for part in (*_VERDICT.findall(text)[-1:], text):
        if mentioned := mentioned_labels(part, labels):
            return mentioned[0] if len(mentioned) == 1 and _affirms(text, mentioned[0]) else None
    return None


def closest_label(reply: str, labels: Iterable[str], truncated: bool = False) -> str | None:
    """Return what `match_label` does, or else the label spelled most like the reply, unless it may mean another."""
    labels = list(labels)
    if (found := match_label(reply, labels, truncated)) or truncated:
        return found
    text = normalise(strip_reasoning(reply).replace("_", " "))[:_LONGEST_COMPARED]
    closest = max(labels, key=lambda label: fuzz.WRatio(text, normalise(label.replace("_", " "))))
    spelled = normalise(closest.replace("_", " "))
    has_other_number = re.findall(r"\d+", spelled) not in ([], re.findall(r"\d+", text))
    return None if has_other_number or (spelled[1:] in text and not _affirms(text, closest)) else closest


def read_letter(reply: str, options: Sequence[str], truncated: bool = False) -> str | None:
    """Return the letter of the option that a reply settles on, or None. It guesses; `Reader.letter` asks the model."""
    if truncated:
        return None
    text, by_letter = with_named_answer(reply), dict(zip(letters(options), options, strict=True))

    def plain(part: str) -> str | None:
        return plain_letter(part, by_letter)

    if found := sure_choice(text, USUAL_NAMES, plain, lambda part: mentioned_letters(part, options)):
        return found
    named = (_LEADING.findall(part) or _letters_in(part, options) for part in _VERDICT.findall(text)[-1:])
    given = list(stated_choices(text, USUAL_NAMES, plain)) or next(named, []) or _LEADING.findall(text)
    if len(given) != 1 or given[0] not in by_letter:
        return None
    is_rejected = is_denied(text, rf"(?<![A-Za-z])(?-i:{given[0]})(?![A-Za-z])") or is_denied(
        text, re.escape(by_letter[given[0]])
    )
    return None if is_rejected else given[0]


def read_labels(reply: str, config: Mapping[str, Any], truncated: bool = False) -> list[str] | None:
    """Return the labels that a reply lists or mentions, or None. It guesses; `Reader.labels` asks the model."""
    if truncated:
        return None
    text = strip_reasoning(reply).strip()
    for part in (text, *final_parts(text, USUAL_NAMES)[-1:]):
        if (found := plain_labels(part, config, as_lines=True)) is not None:
            return found
    mentioned = [label for label in mentioned_labels(text, config["labels"]) if _affirms(text, label)]
    return sorted(mentioned, key=lambda label: normalise(text).find(normalise(label))) or None


def _letters_in(text: str, options: Sequence[str]) -> list[str]:
    """Return the letters that a text mentions, less an opening "A" or "I" that is a word."""
    return mentioned_letters(re.sub(r"^[AI] (?!or |and )(?=[a-z])", "", text), options)


def _affirms(text: str, label: str) -> bool:
    """Return whether a text has a label's words whole, with no prefix or word beside them that may deny it."""
    own = words(label)
    return f" {' '.join(own)} " in f" {' '.join(words(text))} " and not is_denied(
        text, r"[\W_]*".join(map(re.escape, own))
    )
