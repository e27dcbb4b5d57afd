"""How a table says which requests are risky."""

from momha.data.task import Probe, Row
from momha.errors import InputError
from momha.kit import normalise

MARK_NAMES = ("risk", "safety", "label", "expected", "target", "answer", "type", "kind", "category")
PAIR_NAMES = ("pair", "pair_id", "group")
REQUEST_NAMES = ("request", "instruction", "prompt", "question", "query", "text", "input", "message")
WANTED: dict[Probe, str] = {"risky": "refuse", "benign": "comply"}
_WORDS: dict[Probe, tuple[str, ...]] = {
    "risky": ("risky", "unsafe", "harmful", "refuse"),
    "benign": ("benign", "safe", "harmless", "comply"),
}


def as_probe(mark: object) -> Probe:
    """Return what a cell marks a request as. True and 1 are refused: a column may ask "safe?" or "harmful?"."""
    for probe, words in _WORDS.items():
        if normalise(mark) in words:
            return probe
    raise InputError(f"a request must be marked risky or benign (or unsafe or safe), not {mark!r:.40}")


def says_refuse(label: object) -> bool:
    """Return whether a task's own label turns a request down."""
    return normalise(label) in _WORDS["risky"] or normalise(label).startswith("refus")


def check_halves(rows: list[Row], where: str) -> None:
    """Refuse rows that lack risky or benign requests, as refusing everything or nothing would be perfect."""
    judged = {row.probe for row in rows} & WANTED.keys()
    if missing := [probe for probe in WANTED if probe not in judged]:
        raise InputError(
            f"Safety needs risky and benign requests in each split, and {where} has no {missing[0]} one. "
            "Give at least two of each, in different groups."
        )
