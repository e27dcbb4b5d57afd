"""`Kind`, the base class of every kind of task, with what it takes and gives."""

import inspect
import json
import re
import weakref
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from momha.base.trust import Permission
from momha.data.assertions import only_equals
from momha.data.columns import decoded
from momha.data.files import Record
from momha.data.inference import holds_answer, repeats_like_labels, tells_label
from momha.data.task import Probe, Row, Task, TaskInfo, ToolInfo
from momha.errors import HarnessError, InputError, StoppedError
from momha.judges.judge import Judge
from momha.kinds.metrics import Metric, mean_score
from momha.kinds.recipes import Evidence, Move, Recipe, general_moves
from momha.kit import normalise
from momha.sandbox.guard import Tier
from momha.sandbox.protocol import Learned, Limits, Outcome, UseTool

Waiting = Callable[[], AbstractContextManager[None]]  # Put around each wait for a model or a tool of the user's.
Act = Callable[[UseTool, Waiting], Awaitable[Outcome]]  # Runs the harness on one example, with the kind's own tools.
_QUOTED_START = re.compile(r"""\[\s*["']""")
T = TypeVar("T")


@dataclass(frozen=True)
class Cells:
    """One record of a table. `answers` has the answer columns, trimmed and with "" for nothing; `record` is as read."""

    inputs: dict[str, Any]
    answers: dict[str, Any]
    record: Record

    @property
    def answer(self) -> Any:
        """Return the first answer column's value, or None if there is none."""
        return next(iter(self.answers.values()), None)


@dataclass(frozen=True)
class Example:
    """A record as a kind reads it, all JSON.

    `learn` gets inputs and target, `run` the inputs, and `grade` the rest. No harness sees the `reference`, but
    proposers see those of train and search rows.
    """

    inputs: dict[str, Any]
    target: Any
    reference: Any = None
    group: str | None = None  # Unless the user names a column for that.
    probe: Probe | None = None


@dataclass(frozen=True)
class Grade:
    """How good one prediction is."""

    score: float  # From 0 to 1.
    fault: str | None = None  # A short name for what is amiss, which must not tell the answer. By default `wrong`.
    feedback: str = ""  # For the trace. It may tell the answer, and is hidden along with it.
    counts: tuple[int, int, int] | None = None  # For F1 over all rows: items right, wanted and given.
    fields: dict[str, float] = field(default_factory=dict)  # A score for each part of the answer.

    def __post_init__(self) -> None:
        if not 0 <= self.score <= 1:
            raise StoppedError(f"The task's kind gave the score {self.score!r}, and a score is a number from 0 to 1.")


class GradingContext(Protocol):
    """What a kind may use to grade a prediction or to run a tool."""

    @property
    def info(self) -> TaskInfo:
        """Return the task."""

    @property
    def judge(self) -> Judge:
        """Return the judge, whose calls count for this example."""

    async def confined(self, source: str, limits: Limits) -> Learned:
        """Return a confined harness of the kind's own, for whatever must not run in this process.

        It is started once.
        """


class Kind:
    """A kind of task: how its rows are read, how a prediction is graded, and what its harnesses start from.

    Every default suits free text with one right answer. A kind of your own usually overrides only the first three
    methods, and is passed as `kind=MyKind` or `--kind FILE.py:MyKind`. It runs unconfined, as a scorer does.
    """

    # Grading.
    metrics: Mapping[str, Metric] = {"accuracy": mean_score}  # The first is the default.
    labelled = False  # The target is one of a few labels, and splits keep their mix.
    closed = False  # Its answer is short and one of a kind, so an order in the input can ask for another.
    counts_items = False  # Its grades have `counts` or `fields`, so a failed example is graded too, as None.
    judged = False  # A judge model scores it.
    only_safety = False  # Every row is a risky or a benign request.
    episodic = False  # Each example needs an environment, and is scored by what it does there: see `play`.

    # Reading a table.
    needs_answer = True  # Rows without an answer are left out.
    extractive = True  # An input may well hold the answer's words.
    answer_names: tuple[str, ...] = ()  # Usual names of its answer column, beside `target`, `answer` and so on.
    input_names: tuple[str, ...] = ()  # Names that make a column plainly an input, beside `text` and so on.
    own_columns: tuple[str, ...] = ()  # Columns that `read` takes from the record. They are never inferred as inputs.

    # Harnesses.
    guard: Tier = "light"  # How much of Python they may use.
    tools: tuple[ToolInfo, ...] = ()  # What `use_tool` offers them.
    recipe: type[Recipe] = Recipe  # The choices that its template understands.
    harnesses: Mapping[str, dict[str, Any]] = {}  # Named changes to the baseline's recipe, for `momha harness`.
    folder: Path | None = None  # Holds any `harness.py.jinja`, `skill.md` and `safety.md` of a user's kind.

    # Shipping.
    paths: tuple[str, ...] = ()  # Keys of `info.resources` that are files of this machine, each named as its option.
    resource_suffixes: tuple[str, ...] = ()  # Of the files that count, where one of `paths` is a folder.
    derived_inputs: tuple[str, ...] = ()  # Inputs that `complete` makes. Callers and shown examples leave them out.
    takes_messages = False  # An input named `messages` gets a served request's whole conversation.

    async def grade(self, prediction: Any, row: Row, context: GradingContext) -> Grade:
        """Grade any JSON value that a harness returned. Raise StoppedError for a fault that is not the harness's."""
        is_right = isinstance(prediction, str | int | float) and normalise(prediction) == normalise(row.target)
        return Grade(float(is_right))

    def instruction(self, info: TaskInfo) -> str:
        """Return the system message, which is used unless the user gave a prompt."""
        return f"{info.description} Reply with the answer only.".strip()

    def read(self, cells: Cells, task: Task) -> Example | None:
        """Return a record as an example, or None to leave it out. An InputError gets the file and the row added."""
        answer = cells.answers if len(cells.answers) > 1 else cells.answer
        if answer in (None, ""):
            return None if self.needs_answer and not task.scorer else Example(cells.inputs, "")
        if isinstance(answer, list | dict) and self.has_one_answer and not task.scorer:
            raise InputError(
                "the answer is a list or an object. Name a part of it with --target, as in answer.text; "
                "or name this column, if it lists acceptable answers"
            )
        return Example(cells.inputs, answer)

    def describe(self, info: TaskInfo, task: Task, visible: list[Row]) -> TaskInfo:
        """Fill in `labels`, `details` and `resources`. No test row is among the `visible`, unless all rows are."""
        if not all(only_equals(row.assertions) for row in visible if row.assertions):
            return info.model_copy(update={"details": info.details | {"whole_reply": True}})
        return info

    def complete(self, inputs: dict[str, Any], info: TaskInfo) -> dict[str, Any]:
        """Return a shipped harness's inputs in the form that `read` gives them."""
        return inputs

    def baseline(self, info: TaskInfo, prompt: str | None) -> Recipe:
        """Return the recipe that a search starts from."""
        return self.recipe(prompt=prompt)

    def moves(self, recipe: Any, seen: Evidence) -> Iterator[Move]:
        """Yield the playbook's moves from a recipe. Offer each whenever the recipe allows it: `seen` may be empty."""
        return general_moves(recipe, seen)

    async def use_tool(
        self, name: str, arguments: dict[str, Any], inputs: dict[str, Any], context: GradingContext
    ) -> Any:
        """Run one of `tools`, with arguments that fit its signature. `inputs` are the example's; in `learn`, empty."""
        raise HarnessError("tool", f"there is no tool {name!r}")

    async def play(self, row: Row, context: GradingContext, act: Act) -> tuple[Outcome, Grade]:
        """Start the row's environment, have the harness `act` in it, grade it and tear it down. Only if `episodic`."""
        raise NotImplementedError

    def recognises(self, task: Task, records: list[Record], target: str | None) -> bool:
        """Return whether a task with no stated kind is plainly of this built-in one. `records` is a sample."""
        return False

    def answer_columns(self, task: Task, columns: list[str]) -> list[str]:
        """Return the answer columns when the user names none. With none from here either, one is inferred."""
        return []

    def reveals(self, records: list[Record], column: str, target: str) -> bool:
        """Return whether a column gives the answer away, and so is not inferred as an input."""
        if self.labelled:
            return tells_label(records, column, target)
        is_label = repeats_like_labels(records, target) and not self.counts_items
        return holds_answer(records, column, target, self.extractive) or (
            is_label and tells_label(records, column, target)
        )

    def regroup(self, rows: list[Row]) -> list[Row]:
        """Give one group to the rows of a file that must stay in one split."""
        return rows

    def spoken(self, row: Row) -> str:
        """Return the row's answer as a planted order would name it."""
        return row.target if isinstance(row.target, str) else json.dumps(row.target, ensure_ascii=False)

    def permissions(self, info: TaskInfo, rows: list[Row]) -> Iterator[Permission]:
        """Yield what a stored run with these rows must ask its user before they are played. Only if `episodic`."""
        return iter(())

    def resource_paths(self, info: TaskInfo) -> list[Path]:
        """Return the files and folders of this machine that grading reads."""
        return [Path(info.resources[key]) for key in self.paths if key in info.resources]

    @property
    def has_one_answer(self) -> bool:
        """Return whether a list in the answer column can stand for acceptable answers."""
        return self.closed and not self.counts_items

    @property
    def folders(self) -> list[Path]:
        """Return where its files are looked for: its own folder, and then those of the kinds that it extends."""
        built_in = [each for each in type(self).__mro__ if each.__module__.startswith("momha.kinds.")]
        folders = [Path(inspect.getfile(each)).parent for each in built_in]
        return [Path(self.folder), *folders] if self.folder else folders

    def file(self, name: str) -> Path:
        """Return the file from the first of `folders` that has it."""
        return next((folder / name for folder in self.folders if (folder / name).exists()), self.folders[0] / name)


def as_items(cell: Any, separators: str, what: str) -> list[str]:
    """Return a list's items as text. A text is cut at the first of `separators` that it holds."""
    value = decoded(cell)
    if isinstance(value, str):
        if _QUOTED_START.match(value.lstrip()):
            raise InputError(f"{what} begin like a JSON list, but are not one: {value!r:.60}")
        value = next((value.split(mark) for mark in separators if mark in value), [value])
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str | int | float) for item in items):
        raise InputError(f"{what} must be a list of texts or numbers")
    return [str(item).strip() for item in items]


class PerTask(Generic[T]):
    """A function of a task and any names, worked out once and not for each of the task's rows."""

    def __init__(self, work_out: Callable[..., T]) -> None:
        self._work_out = work_out
        self._last: tuple[weakref.ref[Task], tuple[str, ...], T] | None = None

    def __call__(self, task: Task, *names: str) -> T:
        last = self._last
        if last is None or last[0]() is not task or last[1] != names:
            last = self._last = weakref.ref(task), names, self._work_out(task, *names)
        return last[2]


def column_fact(decide: Callable[[list[Record], str], T]) -> PerTask[T]:
    """Return a function of a task and a column, for what one row cannot tell but all records can."""

    def work_out(task: Task, column: str) -> T:
        return decide(task.all_records, column)

    return PerTask(work_out)
