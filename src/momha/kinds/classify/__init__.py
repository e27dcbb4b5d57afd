"""Classification: one label for each example, from a closed list."""

from collections.abc import Iterator, Mapping
from typing import Any

from momha.data.columns import ANSWER_NAMES, as_answer
from momha.data.inference import subject_of
from momha.data.task import Row, Task, TaskInfo
from momha.errors import InputError
from momha.kinds.base import Cells, Example, Grade, GradingContext, Kind
from momha.kinds.classify.moves import ClassifyRecipe, label_moves, score, wording_for
from momha.kinds.metrics import Metric, balanced_accuracy, macro_f1, mean_score
from momha.kinds.recipes import NAMED, Evidence, Move, Recipe

_EVERY_LABEL = 1000  # As a count of covering examples.


class Classify(Kind):
    """A prediction is right if it is the row's label."""

    metrics: Mapping[str, Metric] = {
        "accuracy": mean_score,
        "macro-f1": macro_f1,
        "balanced-accuracy": balanced_accuracy,
    }
    labelled = True
    closed = True
    recipe: type[Recipe] = ClassifyRecipe
    harnesses: Mapping[str, dict[str, Any]] = {
        **{name: changes | {"wording": "general"} for name, changes in NAMED.items()},
        "label-primed-query": {"wording": "labels", "pick": "primed", "examples": _EVERY_LABEL},
        "draft-verification": {"wording": "labels", "examples": 5, "second_look": "verify", "witnesses": 5},
        "confidence-gated-verification": {
            "wording": "labels",
            "examples": 3,
            "second_look": "verify",
            "second_look_below": 0.9,
        },
        "no-model": {"no_model": True},
    }

    def read(self, cells: Cells, task: Task) -> Example | None:
        """Read the answer as one label."""
        if isinstance(cells.answer, list | dict):
            raise InputError(
                "the answer must be one label, not a list or an object. If any listed label is right, "
                "say --kind classify and name the column with --target"
            )
        label = as_answer(cells.answer)
        return Example(cells.inputs, label) if label or task.scorer else None

    def describe(self, info: TaskInfo, task: Task, visible: list[Row]) -> TaskInfo:
        """List the labels."""
        return info.model_copy(update={"labels": task.labels or sorted({row.target for row in visible})})

    async def grade(self, prediction: Any, row: Row, context: GradingContext) -> Grade:
        """Compare with the row's label, and tell a wrong label from none."""
        if score(prediction, row.target):
            return Grade(1)
        return Grade(0, None if any(score(prediction, label) for label in context.info.labels) else "not-a-label")

    def instruction(self, info: TaskInfo) -> str:
        """Ask for the label only."""
        return f"{info.description or 'Classify the text.'} Reply with the label only."

    def instruction_with_subject(self, info: TaskInfo) -> str:
        """Return the instruction. Without a description, it names what the answer's column tells of the task."""
        if info.conversation or "." in info.target or info.target.startswith("_") or info.target == "assistant":
            subject = subject_of(info.target)
        else:  # A plain column's name is kept as it is, so that cached replies are found.
            subject = "" if info.target.lower() in ANSWER_NAMES else info.target
        if subject and not info.description:
            info = info.model_copy(update={"description": f"Classify the text by {subject}."})
        return self.instruction(info)

    def baseline(self, info: TaskInfo, prompt: str | None) -> Recipe:
        """List the labels and allow only those. A user's prompt is sent as it is, with nothing added."""
        if prompt is None:
            return self.recipe().but(wording=wording_for(info))
        return self.baseline(info, None).but(prompt=prompt, list_labels=False, allowed="anything")

    def moves(self, recipe: ClassifyRecipe, seen: Evidence) -> Iterator[Move]:
        """Yield the moves that know about labels, and the general ones that they do not replace."""
        return label_moves(recipe, seen)


KIND = Classify()
