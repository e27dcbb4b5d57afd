"""Classification: one label for each example, from a closed list."""

from collections.abc import Mapping
from typing import Any

from momha.base.errors import InputError
from momha.kit import normalise
from momha.tasks.columns import as_answer
from momha.tasks.kinds.kind import Bench, Cells, Example, Grade, Kind
from momha.tasks.metrics import Metric, balanced_accuracy, macro_f1, mean_score
from momha.tasks.task import Row, Task, TaskInfo


def score(prediction: object, target: str) -> float:
    """Equal but for letter case and spacing. Containing the answer is not enough."""
    return float(isinstance(prediction, str | int | float) and normalise(prediction) == normalise(target))


class Classify(Kind):
    metrics: Mapping[str, Metric] = {
        "accuracy": mean_score,
        "macro-f1": macro_f1,
        "balanced-accuracy": balanced_accuracy,
    }
    labelled = True
    closed = True

    def read(self, cells: Cells, task: Task) -> Example | None:
        if isinstance(cells.answer, list | dict):
            raise InputError(
                "the answer must be one label, not a list or an object. If any listed label is right, "
                "say --kind classify and name the column with --target"
            )
        label = as_answer(cells.answer)
        return Example(cells.inputs, label) if label or task.scorer else None

    def describe(self, info: TaskInfo, task: Task, visible: list[Row]) -> TaskInfo:
        return info.model_copy(update={"labels": task.labels or sorted({row.target for row in visible})})

    async def grade(self, prediction: Any, row: Row, bench: Bench) -> Grade:
        if score(prediction, row.target):
            return Grade(1)
        return Grade(0, None if any(score(prediction, label) for label in bench.info.labels) else "not-a-label")

    def instruction(self, info: TaskInfo) -> str:
        return f"{info.description or 'Classify the text.'} Reply with the label only."


KIND = Classify()
