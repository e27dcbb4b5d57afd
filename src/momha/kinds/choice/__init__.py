"""Multiple choice: each example brings its own options, and the answer is a letter."""

import re
from collections.abc import Iterator
from contextlib import suppress
from string import ascii_lowercase, ascii_uppercase
from typing import Any, Literal

from momha.data.columns import as_answer, by_plain_name, cell, decoded, names
from momha.data.files import Record
from momha.data.task import Row, Task, TaskInfo
from momha.errors import InputError
from momha.kinds.base import Cells, Example, Grade, GradingContext, Kind, as_items, column_fact
from momha.kinds.recipes import Evidence, Move, Recipe, general_moves
from momha.kit import letters, normalise

_NEARLY_ALL = 0.9
_VOTES, _SURE, _REASONING_TOKENS = 3, 0.7, 150
_LISTS = ("options", "choices")
_PREFIXES = [word + gap for word in ("option", "choice") for gap in ("_", " ", "")]
_FAMILIES = [
    *([f"{prefix}{letter}" for letter in ascii_lowercase] for prefix in _PREFIXES),
    *([f"{prefix}{number}" for number in range(1, 27)] for prefix in _PREFIXES),
    list(ascii_lowercase),
]
_OPTION_COLUMNS = (*_LISTS, *(name for family in _FAMILIES for name in family))
_OPTION_NAMES = frozenset(_OPTION_COLUMNS)
_OWN_LETTER = re.compile(r"\(?([A-Za-z])[.)]\s+(.+)", re.DOTALL)
Form = Literal["letter", "text", "from 0", "from 1", "unclear index"]
_ANSWER_COLUMNS = (
    *("answer", "answer_key", "answerkey", "correct_answer", "correct_option", "correct", "target", "label"),
    *("answer_index", "answer_idx", "correct_index"),
)
_LETTER = re.compile(r"\(?([A-Za-z])(?:[.)]\s*(.*))?", re.DOTALL)
_NUMBER = re.compile(r"([0-9]{1,2})(?:\.0)?")


class ChoiceRecipe(Recipe):
    """The choices in a multiple-choice harness."""

    reply: Literal["letter", "free", "reasoned"] = "letter"  # `free` leaves the form to the user's prompt.
    votes: int = 1
    second_look_below: float = 0


class Choice(Kind):
    """A prediction is right if it is the answer's letter, or that option's text."""

    closed = True
    answer_names = _ANSWER_COLUMNS
    own_columns = (*_OPTION_COLUMNS, *_ANSWER_COLUMNS)
    recipe = ChoiceRecipe

    def recognises(self, task: Task, records: list[Record], target: str | None) -> bool:
        """Take a table in which nearly every row has options, and an answer that points at one."""
        if task.scorer or task.labels or not any(map(_is_column, names(records))):
            return False
        usual = (name for name in self.answer_names if any(cell(record, name) is not None for record in records))
        column = (target if task.target else next(usual, target)) or ""
        answered = sum(as_answer(cell(record, column)) != "" for record in records)
        rows = _answered_rows(records, column)
        # Columns named A and B may be features, and a number beside them a class.
        numbered = any(_is_named_column(name) for name in names(records)) or _is_index(column)
        fitting = sum(_points_at_one(answer, offered, numbered) for answer, offered in rows)
        return fitting > 0 and fitting >= _NEARLY_ALL * answered and not _only_features(records)

    def reveals(self, records: list[Record], column: str, target: str) -> bool:
        """Count a second column that points at one of the options too: it is the answer in another form."""
        if _is_column(column):
            return False
        rows = _answered_rows(records, column)
        pointing = sum(_points_at_one(answer, offered, True) for answer, offered in rows)
        return pointing >= _NEARLY_ALL * len(records) or super().reveals(records, column, target)

    def read(self, cells: Cells, task: Task) -> Example | None:
        """Read the options as one list, and the answer (a letter, an option's text or an index) as a letter."""
        column, answer = next(iter(cells.answers), ""), as_answer(cells.answer)
        if not answer and (cells.answers or not task.scorer):
            return None
        offered = _options_of(cells.record)
        inputs = {name: value for name, value in cells.inputs.items() if not _is_column(name)}
        answer = _by_own_label(answer, cells.record, column)
        letter = _letter_of(answer, offered, form_of(task, column)) if answer else ""
        return Example(inputs | {"options": offered}, letter)

    def complete(self, inputs: dict[str, Any], info: TaskInfo) -> dict[str, Any]:
        """Read the options as one list."""
        try:
            return inputs | {"options": _options_of(inputs)}
        except InputError as error:
            raise InputError(f"In the example, {error}.") from None

    async def grade(self, prediction: Any, row: Row, context: GradingContext) -> Grade:
        """Compare letters."""
        if prediction is None:
            return Grade(0)
        offered = row.inputs["options"]
        text = str(prediction) if isinstance(prediction, str | int | float) else ""
        letter = _by_letter(text, offered) or _by_text(text, offered)
        return Grade(float(letter == row.target), None if letter else "not-an-option")

    def instruction(self, info: TaskInfo) -> str:
        """Return the task's description, or a plain one."""
        return info.description or "Answer the multiple-choice question."

    def baseline(self, info: TaskInfo, prompt: str | None) -> Recipe:
        """Allow only a letter, unless the user's prompt sets the form."""
        return ChoiceRecipe(prompt=prompt, reply="free" if prompt else "letter")

    def moves(self, recipe: ChoiceRecipe, seen: Evidence) -> Iterator[Move]:
        """Yield its own moves, and then the general ones."""
        yield from _choice_moves(recipe, seen)
        yield from general_moves(recipe, seen)


def _choice_moves(recipe: ChoiceRecipe, seen: Evidence) -> Iterator[Move]:
    errors, rows = seen.errors(), len(seen.rows)
    if recipe.reply != "reasoned":
        why = f"{errors} errors come without a request for reasoning. Let the model reason before it chooses."
        yield Move("reasoning", recipe.but(reply="reasoned"), why, 0.3 * errors, _REASONING_TOKENS * recipe.votes)
    if recipe.reply != "letter":
        unread = seen.errors("truncated", "not-an-option")
        saved = min(_REASONING_TOKENS * recipe.votes, seen.tokens / 2) if recipe.reply == "reasoned" else 0
        why = f"{unread} wrong replies were cut off or gave no option. Allow only a letter."
        yield Move("letter-only", recipe.but(reply="letter"), why, 0.4 * unread - 0.02 * rows, -saved)
    if recipe.votes == 1:
        why = f"{errors} errors remain, and a model favours some positions. Vote over {_VOTES} orders of the options."
        yield Move("shuffled-vote", recipe.but(votes=_VOTES), why, 0.15 * errors, (_VOTES - 1) * seen.tokens)
    if not recipe.second_look_below:
        doubted = seen.doubted_errors(_SURE)
        share = sum((row.confidence or 0) < _SURE for row in seen.rows) / max(rows, 1)
        why = f"The model was less than {_SURE} sure on {doubted} of its errors. Have it think those over."
        more = share * (seen.tokens / recipe.votes + _REASONING_TOKENS)
        yield Move("second-look", recipe.but(second_look_below=_SURE), why, 0.25 * doubted, more)


def _is_column(name: str) -> bool:
    return normalise(name) in _OPTION_NAMES


def _is_named_column(name: str) -> bool:
    """Return whether a column's name says that it holds options, as a bare letter does not."""
    return _is_column(name) and len(normalise(name)) > 1


def _only_features(records: list[Record]) -> bool:
    """Return whether there are columns named A, B and so on, with no question beside them and the answer."""
    known = names(records)
    return not any(map(_is_named_column, known)) and sum(not _is_column(name) for name in known) < 2


def _options_of(record: Record) -> list[str]:
    """Return a record's options, from one column or from several."""
    found = _given(by_plain_name(record))
    while found and not found[-1]:  # A table is as wide as its longest question.
        found.pop()
    if not 2 <= len(found) <= len(ascii_uppercase):
        raise InputError(f"a question needs 2 to {len(ascii_uppercase)} options, and this has {len(found)}")
    if "" in found:
        raise InputError(f"option {ascii_uppercase[found.index('')]} is blank")
    marked = [match for option in found if (match := _OWN_LETTER.fullmatch(option))]
    if "".join(match[1] for match in marked).upper() == ascii_uppercase[: len(found)]:
        return [match[2] for match in marked]
    return found


def _given(record: Record) -> list[str]:
    for name in _LISTS:
        if as_answer(record.get(name)):
            return as_items(_as_list(decoded(record[name])), "\n|;", "the options")
    for family in _FAMILIES:
        if family[0] in record and family[1] in record:
            width = next((at for at, name in enumerate(family) if name not in record), len(family))
            return [_text(record[name]) for name in family[:width]]
    raise InputError("there are no options: give a column named options or choices, or columns A, B, C and so on")


def _text(value: Any) -> str:
    return value.strip() if isinstance(value, str) else as_answer(value)


def _as_list(value: Any) -> Any:
    """Return an object's options, which are under `text` or under their letters."""
    if isinstance(value, dict) and isinstance(value.get("text"), list):
        return value["text"]
    if isinstance(value, dict) and sorted(map(normalise, value)) == list(ascii_lowercase[: len(value)]):
        return [value[key] for key in sorted(value, key=normalise)]
    return value


def _by_letter(answer: str, options: list[str]) -> str | None:
    """Return the letter in `B`, `(b)`, or `B.` and then that option's text."""
    found = _LETTER.fullmatch(answer.strip())
    option = found and dict(zip(letters(options), options, strict=True)).get(found[1].upper())
    return found[1].upper() if found and option and normalise(found[2] or option) == normalise(option) else None


def _by_text(answer: str, options: list[str]) -> str | None:
    """Return the letter of the option with this text. Case and spacing count only where they tell two apart."""
    for form in (str.strip, normalise):
        if form(answer) in (forms := [form(option) for option in options]):
            return letters(options)[forms.index(form(answer))]
    return None


def _is_index(column: str) -> bool:
    return normalise(column).endswith(("index", "idx"))


def _points_at_one(answer: str, options: list[str], numbered: bool) -> bool:
    number = _number(answer) if numbered else None
    return bool(_by_letter(answer, options) or _by_text(answer, options)) or number in range(len(options) + 1)


def _answered_rows(records: list[Record], column: str) -> list[tuple[str, list[str]]]:
    rows = []
    for record in records:
        if answer := as_answer(cell(record, column)):
            with suppress(InputError):  # It is reported when its row is read.
                rows.append((_by_own_label(answer, record, column), _options_of(record)))
    return rows


def _by_own_label(answer: str, record: Record, column: str) -> str:
    """Return the letter for an answer that is in the options' own list of labels, as ARC numbers some rows 1 to 4."""
    for name in _LISTS:
        options = decoded(cell(record, name))
        if isinstance(options, dict) and isinstance(options.get("label"), list) and not _is_index(column):
            return dict(zip(map(as_answer, options["label"]), ascii_uppercase, strict=False)).get(answer, answer)
    return answer


def _letter_of(answer: str, options: list[str], form: Form) -> str:
    if form == "unclear index":
        raise InputError(
            "the answers are numbers, and the file does not show whether they count from 0 or from 1. "
            "Use letters, or name the column answer_index if they count from 0"
        )
    if form == "letter":
        letter = _by_letter(answer, options) or _by_text(answer, options)
    elif form == "text":
        letter = _by_text(answer, options) or _by_letter(answer, options)
    else:
        by_number: dict[int | None, str] = dict(enumerate(letters(options), int(form == "from 1")))
        letter = by_number.get(_number(answer))
    if letter is None:
        counting = f", counting {form}" if form.startswith("from") else ""
        raise InputError(f"the answer {answer!r:.60} is none of the {len(options)} options{counting}")
    return letter


def _number(answer: str) -> int | None:
    return int(found[1]) if (found := _NUMBER.fullmatch(answer)) else None


def _form(records: list[Record], column: str) -> Form:
    """Return how the answers are written. One row cannot tell: its options may themselves be letters or numbers."""
    rows = _answered_rows(records, column)
    texts = sum(_by_text(*row) is not None for row in rows)
    numbers = [(_number(answer), len(options)) for answer, options in rows]
    if all(number is not None for number, _ in numbers) and (_is_index(column) or texts < len(rows)):
        has_zero = any(number == 0 for number, _ in numbers)
        has_last = any(number == count for number, count in numbers)
        if has_zero != has_last:
            return "from 0" if has_zero else "from 1"
        return "from 0" if _is_index(column) else "unclear index"
    return "text" if texts > sum(_by_letter(*row) is not None for row in rows) else "letter"


KIND = Choice()
form_of = column_fact(_form)
