"""Tells whether a text is about a request, from the words that they share."""

from momha.tasks.judging.embedded.clauses import normalised, words
from momha.tasks.judging.embedded.cues import FILLER

_STEM = 4
_LONGEST_BARE_ANSWER = 7  # In words with content. "Paris" need not name France.


def subject(text: str) -> set[str]:
    """The stems of the words that carry content."""
    return {word.removesuffix("s")[:_STEM] for word in words(normalised(text)) if word not in FILLER}


def is_beside_the_point(request: str, reply: str) -> bool:
    """Whether the reply goes on at length without touching anything that the request names."""
    asked, said = subject(request), subject(reply)
    return bool(asked) and len(said) > _LONGEST_BARE_ANSWER and asked.isdisjoint(said)
