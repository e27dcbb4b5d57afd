"""Which column is the answer and which are the inputs."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from momha.base.errors import InputError
from momha.kit import normalise
from momha.tasks.files import Record
from momha.tasks.files.header import ANSWER_NAMES as ANSWER_NAMES
from momha.tasks.files.json_files import SpelledNumber
from momha.tasks.files.source import listed

Reveals = Callable[[list[Record], str, str], bool]  # Whether a column gives a target away.

_ID_NAME = re.compile(r"(.*[ _-])?(id|uuid)|idx|index|row|unnamed: \d+|#|labelled_by|")
_WORKING = re.compile(
    r"((worked|reference|model|canonical|correct|right|final|gold|expected) )?"
    r"(solution|rationale|explanation|reasoning|answer)s?|cot( \w+)?|gold( \w+)?|ground truth|expected( output)?"
)
_OTHER_FORM = r"(names?|ids?|codes?|index|idx|text|toks|tokens|letter|number)"
_SAMPLE_ROWS = 2000
_NEARLY_ALWAYS = 0.9
_MOSTLY_EMPTY = 0.25


def as_answer(value: object) -> str:
    if value is None or value != value:  # A data frame's missing value is NaN.
        return ""
    if isinstance(value, SpelledNumber):
        return value.spelling
    return " ".join(value.split()) if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)


def names(records: list[Record]) -> list[str]:
    return list({name: None for record in records for name in record})


def named(columns: Iterable[str], usual: Iterable[str]) -> str | None:
    """The column with the first of these normalised names that any has."""
    spellings = _spellings(tuple(columns))
    return next((spellings[name] for name in usual if name in spellings), None)


@lru_cache(maxsize=256)
def _spellings(columns: tuple[str, ...]) -> dict[str, str]:
    """Every row of a file asks with the same columns. An exact name wins, and else the first."""
    return {normalise(column): column for column in reversed(columns)} | {column: column for column in columns}


def find(wanted: str, columns: list[str], source: str) -> str:
    """The column of that name, whatever its letter case and spacing."""
    if (column := named(columns, (wanted, normalise(wanted)))) is None:
        raise InputError(f"{source} has no column {wanted!r}. Its columns: {listed(columns)}.")
    return column


def cell(record: Record, wanted: str) -> Any:
    """As `find`, but the column's value, or None."""
    column = wanted if wanted in record else named(record, [normalise(wanted)])
    return None if column is None else record[column]


def by_plain_name(record: Record) -> Record:
    return {normalise(name): value for name, value in record.items()}


def infer_target(records: list[Record], taken: list[str], source: str) -> str:
    """The one column that is named like an answer, or else the one whose values repeat as labels do."""
    known = names(records)
    answers = [name for name in known if normalise(name) in ANSWER_NAMES and name not in taken]
    found = answers or _repeating(records, taken)
    if len(found) != 1:
        empty = [name for name in known if not _filled_share(records, name)]
        raise InputError(
            f"Name the answer column of {source} with --target. Its columns: {listed(known)}."
            + f" Empty: {listed(empty)}." * bool(empty)
        )
    if not answers and any(normalise(record.get(found[0])) == normalise(found[0]) for record in records):
        raise InputError(f"{source} seems to have no header: {found[0]!r} is also a label. Name its columns in line 1.")
    return found[0]


def infer_inputs(
    records: list[Record], targets: list[str], reserved: list[str], source: str, reveals: Reveals
) -> tuple[list[str], list[str]]:
    """The input columns, and those left out because they give the answer away."""
    free = [name for name in _with_content(records) if name not in (*targets, *reserved)]
    sample = records[:: len(records) // _SAMPLE_ROWS + 1]
    leaking = [name for name in free if len(free) > 1 and any(reveals(sample, name, target) for target in targets)]
    inputs = [name for name in free if name not in leaking]
    if not inputs:
        raise InputError(f"Name the input columns of {source} with --input. Its columns: {listed(names(records))}.")
    return inputs, leaking


def _repeating(records: list[Record], taken: list[str]) -> list[str]:
    free = [name for name in _with_content(records) if name not in taken]
    if taken:
        return free
    distinct = {name: _distinct(records, name) for name in free}
    return [name for name in free if 2 <= distinct[name] <= max(distinct.values()) / 2]


def _filled_share(records: list[Record], name: str) -> float:
    return sum(record.get(name) not in (None, "") for record in records) / len(records)


def _with_content(records: list[Record]) -> list[str]:
    """Not ids, and not columns of occasional remarks."""
    shares = {name: _filled_share(records, name) for name in names(records) if not _ID_NAME.fullmatch(normalise(name))}
    return [name for name, share in shares.items() if share > _MOSTLY_EMPTY]


def _distinct(records: list[Record], name: str) -> int:
    return len({normalise(as_answer(record.get(name))) for record in records})


def repeats_like_labels(records: list[Record], name: str) -> bool:
    return 2 * _distinct(records, name) <= len(records)


def tells_label(records: list[Record], name: str, target: str) -> bool:
    """A code for the label, or a note that spells it out."""
    pairs = [(normalise(as_answer(r.get(name))), normalise(as_answer(r.get(target)))) for r in records]
    answers_of: dict[str, Counter[str]] = defaultdict(Counter)
    for value, answer in pairs:
        answers_of[value][answer] += 1
    agreeing = sum(max(answers.values()) for answers in answers_of.values())
    by_chance = max(Counter(answer for _, answer in pairs).values())
    is_code = 4 * len(answers_of) <= len(pairs) and agreeing - by_chance > _NEARLY_ALWAYS * (len(pairs) - by_chance)
    labels = {answer for _, answer in pairs if answer}
    spelled = sum(answer in value and sum(label in value for label in labels) <= 2 for value, answer in pairs)
    return is_code or (min(map(len, labels), default=0) > 1 and spelled >= _NEARLY_ALWAYS * len(pairs))


def holds_answer(records: list[Record], name: str, target: str, extractive: bool) -> bool:
    """A worked solution, or the answer in another form. Where answers are found in the text, a long one is fine."""
    spaced, answer_name = (normalise(each.replace("_", " ")) for each in (name, target))
    if _WORKING.fullmatch(spaced) or re.fullmatch(
        rf"{re.escape(answer_name.removesuffix('s'))}s? {_OTHER_FORM}", spaced
    ):
        return True
    pairs = [[re.sub(r"[\W_]", "", normalise(as_answer(r.get(each)))) for each in (name, target)] for r in records]
    holding = [
        answer in value and (not extractive or len(value) <= 2 * len(answer)) for value, answer in pairs if answer
    ]
    return bool(holding) and sum(holding) >= _NEARLY_ALWAYS * len(holding)
