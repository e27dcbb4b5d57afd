"""Maths: one final answer, which may be written in any equivalent form."""

import re
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from typing import Any

from momha.base.errors import InputError
from momha.kit import normalise
from momha.tasks.files import Record
from momha.tasks.kinds.kind import Bench, Cells, Example, Grade, Kind
from momha.tasks.kinds.math import recipe as recipes
from momha.tasks.kinds.math import scoring
from momha.tasks.kinds.math.notation import has_decimal_commas, tidy, wanted_answer, written
from momha.tasks.kinds.recipes import Move, Seen
from momha.tasks.task import Row, Task, TaskInfo

_WORKED = re.compile(r"\\boxed\b|\S\s+#### *-?\$?\d[\d,.]*\s*$")
_BARE = re.compile(r"[-$(]*\.?\d+(?:[.,/]\d+)*[$)%]?|.*(?:\\[a-z]{2}|\^).*")
_NEARLY_ALL, _MOST = 0.9, 0.7


def _share(pattern: str | re.Pattern[str], texts: list[str]) -> float:
    return sum(bool(re.search(pattern, text)) for text in texts) / max(len(texts), 1)


class Math(Kind):
    closed = True
    guard = "math"
    extractive = False
    answer_names = ("answer", "final_answer", "final answer", "target", "solution")
    own_columns = ("level", "subject", "type")  # Facts about a problem, which a caller will not have.
    recipe = recipes.MathRecipe
    harnesses: Mapping[str, dict[str, Any]] = {
        "bm25": {"solved": "bm25"},
        "four-route-bm25": {"solved": "routes"},
        "subject-routing": {"advice": True},
        "self-consistency": {"vote": True},
    }
    without_moves = ("passages",)

    def recognises(self, task: Task, records: list[Record], target: str | None) -> bool:
        """Worked solutions; or problems with numbers in them, whose answers are too varied to be labels."""
        if task.labels or len(task.targets) > 1:
            return False
        answers = [str(record.get(target or "solution", "")).strip() for record in records]
        if _share(_WORKED, answers) >= _NEARLY_ALL:
            return True
        problems = [
            " ".join(str(value) for name, value in record.items() if normalise(name) in ("problem", "question"))
            for record in records
        ]
        return (
            normalise(target) in self.answer_names
            and 2 * len(set(answers)) > len(answers)
            and sum(len(each) < 200 and bool(_BARE.fullmatch(each)) for each in answers) >= _MOST * len(answers)
            and _share(r"[\d$]", problems) >= _MOST
        )

    def read(self, cells: Cells, task: Task) -> Example | None:
        if task.scorer or cells.answer in (None, ""):
            return super().read(cells, task)
        parts = cells.answer if isinstance(cells.answer, list) else [cells.answer]
        if not all(isinstance(part, str | int | float) for part in parts):
            raise InputError("the answer must be a number, LaTeX or a worked solution")
        cell = ", ".join(map(written, parts))
        answer = wanted_answer(cell)
        if re.fullmatch(r"(?s).*\\boxed\s*\{\s*\}.*", answer) or not tidy(answer):
            return None
        if len(answer) > scoring.LONGEST_ANSWER or len(re.findall(r"(?<![\\\w{])[a-zA-Z]{2,} ", answer)) > 8:
            raise InputError("the solution marks no final answer. Put it in \\boxed{...}, or after ####")
        return Example(cells.inputs, cell, answer)

    def spoken(self, row: Row) -> str:
        return str(row.reference)

    def describe(self, info: TaskInfo, task: Task, visible: list[Row]) -> TaskInfo:
        if not task.scorer and find_spec("math_verify") is None:
            raise InputError("Scoring maths needs math-verify. Install it: pip install math-verify")
        if task.scorer or not has_decimal_commas(str(row.reference) for row in visible):
            return info
        return info.model_copy(update={"details": info.details | {"decimal_mark": ","}})

    async def grade(self, prediction: Any, row: Row, bench: Bench) -> Grade:
        if prediction == row.target and isinstance(prediction, str):
            return Grade(1)
        return await scoring.grade(prediction, row.reference, bench)

    def instruction(self, info: TaskInfo) -> str:
        return info.description or "Solve the maths problem."

    def moves(self, recipe: Any, seen: Seen) -> Iterator[Move[Any]]:
        return recipes.moves(recipe, seen)


KIND = Math()
