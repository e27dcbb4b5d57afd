"""Reading a label, a letter or a set of labels without a call: only where the reply leaves no doubt."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from rapidfuzz.distance import OSA

from momha.kit.label_sets import plain_labels
from momha.kit.labels import mentioned_labels, normalise
from momha.kit.options import letters, mentioned_letters
from momha.kit.parsing import ANSWER_IS, USUAL_NAMES, strip_reasoning
from momha.kit.plain import layers, named_parts, plain_label, plain_letter

Plain = Callable[[str], str | None]

_OPENING_END = re.compile(r"\n|(?<=[^\W\d]{2})[.!] ")


def sure_choice(text: str, prompt: str, plain: Plain, mentioned: Callable[[str], list[str]]) -> str | None:
    """The choice that a text is, or that it gives under a name from the prompt."""
    if found := plain(text):
        return found
    if len(stated := stated_choices(text, prompt, plain)) != 1:
        return None
    parts = named_parts(text, prompt)
    # Reasoning may mention other answers, if the only named part comes after it.
    concludes = len(parts) == 1 and "\n" not in parts[0] and parts[0] in text.splitlines()[-1]
    return stated.pop() if concludes or set(mentioned(text)) <= stated else None


def stated_choices(text: str, prompt: str, plain: Plain) -> set[str]:
    return {found for part in named_parts(text, prompt) if (found := plain(part.partition("\n")[0]))}


def match_label(reply: str, labels: Iterable[str], truncated: bool = False) -> str | None:
    """The label that a reply is, calls its answer, or opens with as a sentence of its own; else None.

    A label among other words is not read, as they may deny it: `Reader.label` asks the model what they mean.
    """
    text, labels = _text(reply), list(labels)

    def plain(part: str) -> str | None:
        return plain_label(part, labels)

    if not truncated and (found := sure_choice(text, USUAL_NAMES, plain, lambda _: mentioned_labels(text, labels))):
        return found
    opening, *rest = _OPENING_END.split(text, maxsplit=1)
    found = plain(opening) if rest else None
    return found if found and mentioned_labels(text, labels) == [found] else None


def closest_label(reply: str, labels: Iterable[str], truncated: bool = False) -> str | None:
    """Like `match_label`, but it forgives a doubled, undoubled or swapped letter. Any other may be a negation."""
    labels = list(labels)
    if (found := match_label(reply, labels, truncated)) or truncated:
        return found
    *_, text = layers(_text(reply))
    close = [label for label in labels if _is_slip(*(normalise(each.replace("_", " ")) for each in (text, label)))]
    return close[0] if len(close) == 1 else None


def read_letter(reply: str, options: Sequence[str], truncated: bool = False) -> str | None:
    """The letter of the option that a reply is, or calls its answer; None if it is cut off or says anything else."""
    if truncated:
        return None
    by_letter = dict(zip(letters(options), options, strict=True))
    return sure_choice(
        _text(reply),
        USUAL_NAMES,
        lambda part: plain_letter(part, by_letter),
        lambda text: mentioned_letters(text, options),
    )


def read_labels(reply: str, config: Mapping[str, Any], truncated: bool = False) -> list[str] | None:
    """The labels that a reply lists (in lines, separated text or JSON); None if it is cut off or says anything else."""
    if truncated:
        return None
    text = strip_reasoning(reply).strip()
    found, parts = plain_labels(text, config, as_lines=True), named_parts(text, USUAL_NAMES)
    return plain_labels(parts[0], config, as_lines=True) if found is None and len(parts) == 1 else found


def _text(reply: str) -> str:
    """With a sentence such as "The answer is B." as a line of its own, `answer: B`."""
    return re.sub(
        rf"{ANSWER_IS}([^\n]*?)(?:\. |$)", r"\nanswer: \1\n", strip_reasoning(reply), flags=re.MULTILINE
    ).strip()


def _is_slip(text: str, label: str) -> bool:
    is_alike = (
        text[:1] == label[:1] and set(text) == set(label) and re.findall(r"\d+", text) == re.findall(r"\d+", label)
    )
    return is_alike and OSA.distance(text, label, score_cutoff=1) == 1
