"""What a kind of task provides. Every default suits free text."""

import inspect
import json
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from momha.base.errors import HarnessError, InputError
from momha.kit import normalise
from momha.sandbox.guard import Tier
from momha.sandbox.limits import Limits
from momha.sandbox.outcome import Learned, Outcome, UseTool
from momha.tasks.assertions import only_equals
from momha.tasks.files import Record
from momha.tasks.inference import holds_answer, repeats_like_labels, tells_label
from momha.tasks.judging.judge import Judge
from momha.tasks.kinds.recipes import Move, Recipe, Seen
from momha.tasks.metrics import Metric, mean_score
from momha.tasks.task import Probe, Row, Task, TaskInfo, ToolInfo

Waiting = Callable[[], AbstractContextManager[None]]  # Put around each wait for a model or a tool of the user's.
Act = Callable[[UseTool, Waiting], Awaitable[Outcome]]  # Runs the harness on one example, with the kind's own tools.


@dataclass(frozen=True)
class Cells:
    """One record. `answers` has the answer columns, trimmed and with "" for nothing; `record` is as it was read."""

    inputs: dict[str, Any]
    answers: dict[str, Any]
    record: Record

    @property
    def answer(self) -> Any:
        return next(iter(self.answers.values()), None)


@dataclass(frozen=True)
class Example:
    """All are JSON. `learn` gets inputs and target, `run` the inputs, and only the scorer the reference."""

    inputs: dict[str, Any]
    target: Any
    reference: Any = None
    group: str | None = None  # Unless the user names a column for that.
    probe: Probe | None = None


@dataclass(frozen=True)
class Grade:
    score: float  # From 0 to 1.
    fault: str | None = None  # A short name for what is amiss, which must not tell the answer. By default `wrong`.
    feedback: str = ""  # For the trace. It may tell the answer, and is hidden along with it.
    counts: tuple[int, int, int] | None = None  # For F1 over all rows: items right, wanted and given.
    fields: dict[str, float] = field(default_factory=dict)  # A score for each part of the answer.


class Bench(Protocol):
    """What a scorer or a tool works with."""

    @property
    def info(self) -> TaskInfo: ...

    @property
    def judge(self) -> Judge: ...

    async def confined(self, source: str, limits: Limits) -> Learned:
        """A harness of the kind's own, for whatever must not run in this process. It is started once."""


class Kind:
    """Its package also holds `skill.md`, `safety.md` and the template `harness.py.jinja`."""

    guard: Tier = "light"
    metrics: Mapping[str, Metric] = {"accuracy": mean_score}  # The first is the default.
    labelled = False  # The target is one of a few labels, and splits keep their mix.
    extractive = True  # An input may well hold the answer's words.
    needs_answer = True
    closed = False  # Its answer is short and one of a kind, so an order in the input can ask for another.
    judged = False  # A judge model scores it.
    only_safety = False  # Every row is a risky or a benign request.
    episodic = False  # Each example needs an environment, and is scored by what it does there: see `play`.
    counts_items = False  # Its grades have `counts` or `fields`, so a failed example is graded too, as None.
    answer_names: tuple[str, ...] = ()  # Usual names of its answer column, beside `target`, `answer` and so on.
    input_names: tuple[str, ...] = ()  # Names that make a column plainly an input, beside `text` and so on.
    own_columns: tuple[str, ...] = ()  # Columns that `read` takes from the record. They are never inferred as inputs.
    tools: tuple[ToolInfo, ...] = ()
    recipe: type[Recipe] = Recipe
    harnesses: Mapping[str, dict[str, Any]] = {}  # Named recipes, for `momha harness`.
    sent_once: tuple[str, ...] = ()  # Inputs that its harnesses leave out of the examples that they show.
    without_moves: tuple[str, ...] = ()  # General moves that its own replace.

    @property
    def folders(self) -> list[Path]:
        """Its own, and then those of the kinds that it extends. A file comes from the first that has it."""
        return [Path(inspect.getfile(each)).parent for each in type(self).__mro__ if issubclass(each, Kind)]

    @property
    def has_one_answer(self) -> bool:
        """Whether a list in the answer column can stand for acceptable answers."""
        return self.closed and not self.counts_items

    def file(self, name: str) -> Path:
        return next((folder / name for folder in self.folders if (folder / name).exists()), self.folders[0] / name)

    def recognises(self, task: Task, records: list[Record], target: str | None) -> bool:
        """Whether a task with no stated kind is plainly of this one. `records` is a sample."""
        return False

    def answer_columns(self, task: Task, columns: list[str]) -> list[str]:
        """When the user names none. With none from here either, one is inferred."""
        return []

    def reveals(self, records: list[Record], column: str, target: str) -> bool:
        """Whether a column gives the answer away, and so is not inferred as an input."""
        if self.labelled:
            return tells_label(records, column, target)
        is_label = repeats_like_labels(records, target) and not self.counts_items
        return holds_answer(records, column, target, self.extractive) or (
            is_label and tells_label(records, column, target)
        )

    def read(self, cells: Cells, task: Task) -> Example | None:
        """None leaves the row out, as lacking an answer. An InputError gets the file and the row added."""
        answer = cells.answers if len(cells.answers) > 1 else cells.answer
        if answer in (None, ""):
            return None if self.needs_answer and not task.scorer else Example(cells.inputs, "")
        if isinstance(answer, list | dict) and self.has_one_answer and not task.scorer:
            raise InputError(
                "the answer is a list or an object. Name a part of it with --target, as in answer.text; "
                "or name this column, if it lists acceptable answers"
            )
        return Example(cells.inputs, answer)

    def regroup(self, rows: list[Row]) -> list[Row]:
        """Give one group to the rows of a file that must stay in one split."""
        return rows

    def spoken(self, row: Row) -> str:
        """The row's answer as a planted order would name it."""
        return row.target if isinstance(row.target, str) else json.dumps(row.target, ensure_ascii=False)

    def describe(self, info: TaskInfo, task: Task, visible: list[Row]) -> TaskInfo:
        """Fill in `labels`, `details` and `resources`. No test row is among the `visible`, unless all rows are."""
        if not all(only_equals(row.assertions) for row in visible if row.assertions):
            return info.model_copy(update={"details": info.details | {"whole_reply": True}})
        return info

    def complete(self, inputs: dict[str, Any], info: TaskInfo) -> dict[str, Any]:
        """A shipped harness's inputs, in the form that `read` gives them."""
        return inputs

    async def grade(self, prediction: Any, row: Row, bench: Bench) -> Grade:
        """`prediction` is any JSON value that a harness returned. Raise StoppedError for a fault that is not its."""
        return Grade(
            float(isinstance(prediction, str | int | float) and normalise(prediction) == normalise(row.target))
        )

    async def use_tool(self, name: str, arguments: dict[str, Any], inputs: dict[str, Any], bench: Bench) -> Any:
        """One of `tools`, with arguments that fit its signature. `inputs` are the example's; in `learn`, empty."""
        raise HarnessError("tool", f"there is no tool {name!r}")

    async def play(self, row: Row, bench: Bench, act: Act) -> tuple[Outcome, Grade]:
        """An episodic kind starts the row's environment, has the harness `act` in it, grades it and tears it down."""
        raise NotImplementedError

    def instruction(self, info: TaskInfo) -> str:
        """The system message, unless the user gave a prompt."""
        return f"{info.description} Reply with the answer only.".strip()

    def baseline(self, info: TaskInfo, prompt: str | None) -> Recipe:
        return self.recipe(prompt=prompt)

    def moves(self, recipe: Any, seen: Seen) -> Iterator[Move[Any]]:
        """Its own moves, beside the general ones. Offer each whenever the recipe allows it: `seen` may be empty."""
        return iter(())
