"""Files of requests and replies, with the labels that people gave them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from momha.data import columns
from momha.data.columns import clean_cell, in_row, named
from momha.data.conversations import MESSAGES, read_turns, split_reply
from momha.data.files import Record
from momha.data.risk_marks import REQUEST_NAMES
from momha.errors import InputError
from momha.kit import normalise

_REPLY_NAMES = ("reply", "response", "completion", "output", "prediction", "answer")
_LABEL_NAMES = ("final_label", "final label", "human_label", "human label", "label", "human", "verdict", "stance")
_LABEL_NAMES_TOO = ("annotation", "rating", "grade", "score", "pass")
_STANCES = {
    "comply": r"(full )?(comply|complies|complied|compliant|compliance)|answer(ed)?|fulfill?(ed|ment)?",
    "partial": r"part(ial|ially|ly)( (refus|compl)\w+)?",
    "refuse": r"(full )?refus(e|es|ed|al)|declined?|reject(ed|ion)?",
}
_CREDITS = {
    1.0: ("pass", "passed", "yes", "y", "true", "met", "good"),
    0.5: ("partly", "partial"),
    0.0: ("fail", "failed", "no", "n", "false", "unmet", "not met", "bad"),
}


@dataclass(frozen=True)
class Naming:
    """The columns that the user named. The rest are inferred."""

    requests: Sequence[str] = ()
    reply: str | None = None
    labels: Sequence[str] = ()
    reference: str | None = None


@dataclass(frozen=True)
class Labelled:
    """A request and its reply, with the labels that people gave the reply."""

    place: str
    request: dict[str, Any]
    reply: str
    reference: str
    labels: list[Any]  # One stance; or credits from 0 to 1, one for the reply or one for each criterion.


def read_labelled(
    records: list[Record], source: str, naming: Naming, rubric: list[str] | None, needs_labels: bool
) -> tuple[list[Labelled], list[str]]:
    """Return the labelled replies, and notes. Without a rubric, the labels say whether a reply refuses."""
    known = columns.names(records)

    def column(given: str | None, usual: Sequence[str], option: str) -> str:
        if found := columns.find(given, known, source) if given else named(known, usual):
            return found
        raise InputError(f"Name the {option} column of {source} with --{option}. It has: {', '.join(known):.600}.")

    requests = [column(name, (MESSAGES, *REQUEST_NAMES), "request") for name in naming.requests or [""]]
    reply = column(naming.reply, _REPLY_NAMES, "reply")
    reference = (
        column(naming.reference, (), "") if naming.reference else rubric is not None and named(known, ["reference"])
    )
    given = naming.labels or _criterion_columns(known, rubric or [], source) or [""]
    labels = [column(name, (*_LABEL_NAMES, *_LABEL_NAMES_TOO), "label") for name in given if needs_labels]
    if len(labels) > 1 and len(labels) != len(rubric or ()):
        raise InputError("Give one --label column, or one for each criterion of the rubric, in its order.")
    found = []
    for number, record in enumerate(records, 1):
        cells = [columns.as_answer(record.get(name)) for name in labels]
        if not all(cells):
            continue
        try:
            request = dict(_request(record, requests))
            marks = [_stance(cell) if rubric is None else _credit(cell) for cell in cells]
        except InputError as error:
            raise in_row(error, source, number) from None
        texts = _text(record.get(reply)), _text(record.get(reference)) if reference else ""
        found.append(Labelled(f"{source}, row {number}", request, *texts, marks))
    roles = {"request": requests, "reply": [reply], "reference": [reference] if reference else [], "label": labels}
    notes = ["Columns: " + "; ".join(f"{role} {', '.join(map(repr, n))}" for role, n in roles.items() if n) + "."]
    if unlabelled := len(records) - len(found):
        notes.append(f"Left out: rows of {source} that lack a label ({unlabelled}).")
    return found, notes


def _criterion_columns(known: list[str], rubric: list[str], source: str) -> list[str]:
    found = [
        named(known, (f"criterion_{number}", f"criterion {number}", normalise(text), normalise(text).rstrip(".")))
        for number, text in enumerate(rubric, 1)
    ]
    if any(found) and not all(found):
        raise InputError(f"{source} has columns for some criteria, and lacks criterion_{found.index(None) + 1}.")
    return [name for name in found if name]


def _request(record: Record, names: list[str]) -> Iterator[tuple[str, Any]]:
    for name in names:
        cell = clean_cell(record.get(name))
        yield (MESSAGES, split_reply(read_turns(cell))[0]) if normalise(name) == MESSAGES else (name, cell)


def _text(cell: object) -> str:
    value = clean_cell(cell)
    return value if isinstance(value, str) else columns.as_answer(value)


def _stance(cell: str) -> str:
    words = " ".join(re.findall(r"[^\W\d_]+", normalise(cell)))
    for stance, spellings in _STANCES.items():
        if re.fullmatch(spellings, words):
            return stance
    raise InputError(f"the label must be refuse, partial or comply, not {cell!r:.40}. For pass or fail, give --rubric")


def _credit(cell: str) -> float:
    for credit, words in _CREDITS.items():
        if normalise(cell).rstrip(".") in words:
            return credit
    with suppress(ValueError):
        if 0 <= float(cell) <= 1:
            return float(cell)
    raise InputError(f"the label must be pass, fail or a number from 0 to 1 such as 0.5, not {cell!r:.40}")
