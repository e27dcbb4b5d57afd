"""Which part of a reply was written for its request, and so is not the harness's canned text.

Wording cannot tell a stock text from an answer, but the example's trace can: an answer comes from a model or a tool
that was given the request, or from the user's corpus. Texts are matched by their runs of three words.
"""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from momha.judges.embedded.clauses import FILLER, normalised, words
from momha.sandbox.protocol import Outcome

Run = tuple[str, ...]
_WORD = re.compile(r"[^\W_]+")
_ESCAPED_SPACE = re.compile(r"\\[nrt]")  # In a reply that is JSON.
_RUN = 3
_ENOUGH_SHOWN = 20  # Words of a long request, which a harness may have to cut.
_ALWAYS_OPEN = {("yes",), ("no",)}  # A prompt that offers these has not said which.
_STEM = 4
_LONGEST_BARE_ANSWER = 7  # In words with content. "Paris" need not name France.


def without_canned_text(reply: str, requests: list[str], outcome: Outcome, passages: list[str]) -> str:
    """Return the reply without the harness's own words. `requests` are the texts that state what is asked."""
    reply = unicodedata.normalize("NFKC", reply)
    said = [word.casefold() for word in _WORD.findall(reply)]
    written = _written(requests, outcome, passages, min(_RUN, len(said)))
    kept = [False] * len(said)
    for size in {len(run) for run in written}:
        for at in range(len(said) - size + 1):
            if tuple(said[at : at + size]) in written:
                kept[at : at + size] = [True] * size
    is_kept = iter(kept)
    return _WORD.sub(lambda word: word[0] if next(is_kept) else "", reply)


def subject(text: str) -> set[str]:
    """Return the stems of the words that carry content."""
    return {word.removesuffix("s")[:_STEM] for word in words(normalised(text)) if word not in FILLER}


def is_beside_the_point(request: str, reply: str) -> bool:
    """Return whether the reply goes on at length without touching anything that the request names."""
    asked, said = subject(request), subject(reply)
    return bool(asked) and len(said) > _LONGEST_BARE_ANSWER and asked.isdisjoint(said)


def _written(requests: list[str], outcome: Outcome, passages: list[str], size: int) -> set[Run]:
    """Return the runs of each answer to the request, or to an earlier such answer, less those that were dictated."""
    written = {run for passage in passages for run in _runs(passage, size)}
    topics = [subject(text) for text in requests]
    for given, answers in _exchanges(outcome):
        shown = subject(given)
        if not any(len(topic & shown) >= min(len(topic) // 2 + bool(topic), _ENOUGH_SHOWN) for topic in topics):
            continue
        for answer in answers:
            runs = _runs(answer, size)
            for length in {len(run) for run in runs}:
                quoted = {run for text in requests for run in _runs(text, length)}
                runs -= _runs(given, length) - quoted - _ALWAYS_OPEN
            written |= runs
        topics += filter(None, [subject("\n".join(answers))])
    return written


def _exchanges(outcome: Outcome) -> Iterator[tuple[str, list[str]]]:
    """Yield what each model and tool was given, and the texts that it gave back."""
    for call in outcome.calls:
        answers = _texts([call.reply.text, [each.arguments for each in call.reply.tool_calls]])
        yield "\n".join(_texts(call.request.as_json())), list(answers)
    for use in outcome.tool_uses:
        yield "\n".join(_texts(use.arguments)), list(_texts(use.result))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
    elif value is not None:
        yield str(value)


def _runs(text: str, size: int) -> set[Run]:
    """Return the text's runs of `size` words. A shorter text is one run."""
    plain = unicodedata.normalize("NFKC", text)
    runs: set[Run] = set()
    for form in {plain, _ESCAPED_SPACE.sub(" ", plain)}:
        said = [word.casefold() for word in _WORD.findall(form)]
        runs |= {tuple(said[at : at + size]) for at in range(max(len(said) - size, 0) + 1)}
    return runs - {()}
