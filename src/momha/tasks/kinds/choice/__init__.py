"""Multiple choice: each example brings its own options, and the answer is a letter."""

from collections.abc import Iterator
from typing import Any

from momha.base.errors import InputError
from momha.tasks.columns import as_answer, cell, names
from momha.tasks.files import Record
from momha.tasks.kinds.choice import answers, options
from momha.tasks.kinds.choice.moves import ChoiceRecipe, choice_moves
from momha.tasks.kinds.kind import Bench, Cells, Example, Grade, Kind
from momha.tasks.kinds.recipes import Move, Recipe, Seen
from momha.tasks.task import Row, Task, TaskInfo

_NEARLY_ALL = 0.9


class Choice(Kind):
    closed = True
    answer_names = answers.COLUMNS
    own_columns = (*options.COLUMNS, *answers.COLUMNS)
    recipe = ChoiceRecipe

    def recognises(self, task: Task, records: list[Record], target: str | None) -> bool:
        """Nearly every row has options, and an answer that points at one."""
        if task.scorer or task.labels or not any(map(options.is_column, names(records))):
            return False
        usual = (name for name in self.answer_names if any(cell(record, name) is not None for record in records))
        column = (target if task.target else next(usual, target)) or ""
        answered = sum(as_answer(cell(record, column)) != "" for record in records)
        rows = answers.answered_rows(records, column)
        # Columns named A and B may be features, and a number beside them a class.
        numbered = any(options.is_named_column(name) for name in names(records)) or answers.is_index(column)
        fitting = sum(answers.points_at_one(answer, offered, numbered) for answer, offered in rows)
        return fitting > 0 and fitting >= _NEARLY_ALL * answered and not options.only_features(records)

    def reveals(self, records: list[Record], column: str, target: str) -> bool:
        """A second column that points at one of the options is the answer in another form."""
        if options.is_column(column):
            return False
        rows = answers.answered_rows(records, column)
        pointing = sum(answers.points_at_one(answer, offered, True) for answer, offered in rows)
        return pointing >= _NEARLY_ALL * len(records) or super().reveals(records, column, target)

    def read(self, cells: Cells, task: Task) -> Example | None:
        column, answer = next(iter(cells.answers), ""), as_answer(cells.answer)
        if not answer and (cells.answers or not task.scorer):
            return None
        offered = options.options_of(cells.record)
        inputs = {name: value for name, value in cells.inputs.items() if not options.is_column(name)}
        letter = answers.letter_of(answer, offered, answers.form_of(task, column)) if answer else ""
        return Example(inputs | {"options": offered}, letter)

    def complete(self, inputs: dict[str, Any], info: TaskInfo) -> dict[str, Any]:
        try:
            return inputs | {"options": options.options_of(inputs)}
        except InputError as error:
            raise InputError(f"In the example, {error}.") from None

    async def grade(self, prediction: Any, row: Row, bench: Bench) -> Grade:
        if prediction is None:
            return Grade(0)
        offered = row.inputs["options"]
        text = str(prediction) if isinstance(prediction, str | int | float) else ""
        letter = answers.by_letter(text, offered) or answers.by_text(text, offered)
        return Grade(float(letter == row.target), None if letter else "not-an-option")

    def instruction(self, info: TaskInfo) -> str:
        return info.description or "Answer the multiple-choice question."

    def baseline(self, info: TaskInfo, prompt: str | None) -> Recipe:
        return ChoiceRecipe(prompt=prompt, reply="free" if prompt else "letter")

    def moves(self, recipe: Any, seen: Seen) -> Iterator[Move[Any]]:
        return choice_moves(recipe, seen)


KIND = Choice()
