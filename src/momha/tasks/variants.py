"""Inputs that differ only in letter case or spacing. In most tasks they are repeats; in some, that is the task."""

from collections import defaultdict
from dataclasses import replace

from momha.base.storage import digest
from momha.kit import normalise
from momha.tasks.task import Row

_FEWEST_SETS, _TELLING_SHARE = 3, 1 / 3
_FEWEST_GROUPS = 12


def told_apart(rows: list[Row], is_free_text: bool) -> tuple[list[Row], int]:
    """If spelling changes the answer, give each spelling an id of its own. Returns the rows, and how many those are.

    The spellings of one input are one group. The first keeps the id of them all, by which other files' rows are known.
    """
    if len({row.id for row in rows}) == len(rows):
        return rows, 0
    spellings: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in rows:
        spellings[row.id].setdefault(_spelling(row), row)
    sets = [list(each.values()) for each in spellings.values() if len(each) > 1]
    as_answer = repr if is_free_text else normalise  # An entity or a field is copied in the input's spelling.
    disagreeing = [each for each in sets if len({as_answer(row.target) for row in each}) > 1]
    # Among annotated sentences, one or two such sets are mistakes.
    are_mistakes = (
        not is_free_text and len(disagreeing) < _FEWEST_SETS and any(_has_words(each[0]) for each in disagreeing)
    )
    if not disagreeing or len(disagreeing) < _TELLING_SHARE * len(sets) or are_mistakes:
        return rows, 0
    firsts = {name: min(each) for name, each in spellings.items() if len(each) > 1}

    def own(row: Row) -> Row:
        if row.id not in firsts:
            return row
        # With too few inputs to fill three splits, only the spellings that share an answer stay together.
        group = row.id if len(spellings) >= _FEWEST_GROUPS else f"{row.id} {digest(row.target)[:8]}"
        name = row.id if _spelling(row) == firsts[row.id] else digest([row.id, _spelling(row)])[:16]
        return replace(row, id=name, group=row.group or group)

    return list(map(own, rows)), sum(map(len, sets))


def answers_differ_in_case(rows: list[Row]) -> bool:
    """Whether two spellings of one input have answers that differ in nothing else either."""
    answers: dict[tuple[str, str], set[str]] = defaultdict(set)
    for row in rows:
        answers[normalise(_spelling(row)), normalise(row.target)].add(str(row.target))
    return any(len(each) > 1 for each in answers.values())


def exact(row: Row) -> Row:
    """The row, with no other spelling of its answer right."""
    return replace(row, assertions=[{"type": "equals", "value": str(row.target)}])


def _spelling(row: Row) -> str:
    return "\0".join(map(str, row.inputs.values()))


def _has_words(row: Row) -> bool:
    return " " in _spelling(row)
