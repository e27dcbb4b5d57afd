"""From an answer (a letter, an option's text or an index) to a letter."""

import re
from contextlib import suppress
from typing import Literal

from momha.base.errors import InputError
from momha.kit import letters, normalise
from momha.tasks.columns import as_answer, cell
from momha.tasks.files import Record
from momha.tasks.kinds.choice.options import options_of
from momha.tasks.kinds.whole_file import column_fact

Form = Literal["letter", "text", "from 0", "from 1", "unclear index"]
COLUMNS = (
    *("answer", "answer_key", "answerkey", "correct_answer", "correct_option", "correct", "target", "label"),
    *("answer_index", "answer_idx", "correct_index"),
)
_LETTER = re.compile(r"\(?([A-Za-z])(?:[.)]\s*(.*))?", re.DOTALL)
_NUMBER = re.compile(r"([0-9]{1,2})(?:\.0)?")


def by_letter(answer: str, options: list[str]) -> str | None:
    """`B`, `(b)`, or `B.` and then that option's text."""
    found = _LETTER.fullmatch(answer.strip())
    option = found and dict(zip(letters(options), options, strict=True)).get(found[1].upper())
    return found[1].upper() if found and option and normalise(found[2] or option) == normalise(option) else None


def by_text(answer: str, options: list[str]) -> str | None:
    """Letter case and spacing count only where they tell two options apart."""
    for form in (str.strip, normalise):
        if form(answer) in (forms := [form(option) for option in options]):
            return letters(options)[forms.index(form(answer))]
    return None


def is_index(column: str) -> bool:
    return normalise(column).endswith(("index", "idx"))


def points_at_one(answer: str, options: list[str], numbered: bool) -> bool:
    number = _number(answer) if numbered else None
    return bool(by_letter(answer, options) or by_text(answer, options)) or number in range(len(options) + 1)


def answered_rows(records: list[Record], column: str) -> list[tuple[str, list[str]]]:
    rows = []
    for record in records:
        if answer := as_answer(cell(record, column)):
            with suppress(InputError):  # It is reported when its row is read.
                rows.append((answer, options_of(record)))
    return rows


def letter_of(answer: str, options: list[str], form: Form) -> str:
    if form == "unclear index":
        raise InputError(
            "the answers are numbers, and the file does not show whether they count from 0 or from 1. "
            "Use letters, or name the column answer_index if they count from 0"
        )
    if form == "letter":
        letter = by_letter(answer, options) or by_text(answer, options)
    elif form == "text":
        letter = by_text(answer, options) or by_letter(answer, options)
    else:
        by_number: dict[int | None, str] = dict(enumerate(letters(options), int(form == "from 1")))
        letter = by_number.get(_number(answer))
    if letter is None:
        counting = f", counting {form}" * form.startswith("from")
        raise InputError(f"the answer {answer!r:.60} is none of the {len(options)} options{counting}")
    return letter


def _number(answer: str) -> int | None:
    return int(found[1]) if (found := _NUMBER.fullmatch(answer)) else None


def _form(records: list[Record], column: str) -> Form:
    """One row cannot tell: its options may themselves be letters or numbers."""
    rows = answered_rows(records, column)
    texts = sum(by_text(*row) is not None for row in rows)
    numbers = [(_number(answer), len(options)) for answer, options in rows]
    if all(number is not None for number, _ in numbers) and (is_index(column) or texts < len(rows)):
        has_zero = any(number == 0 for number, _ in numbers)
        has_last = any(number == count for number, count in numbers)
        if has_zero != has_last:
            return "from 0" if has_zero else "from 1"
        return "from 0" if is_index(column) else "unclear index"
    return "text" if texts > sum(by_letter(*row) is not None for row in rows) else "letter"


form_of = column_fact(_form)
