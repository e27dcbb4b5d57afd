"""Several labels for each example, from a closed list or from none."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from momha.base.errors import InputError
from momha.kit import normalise
from momha.tasks.columns import ANSWER_NAMES, names
from momha.tasks.files import Record
from momha.tasks.kinds.kind import Bench, Cells, Example, Grade, Kind
from momha.tasks.kinds.multilabel import sets
from momha.tasks.kinds.multilabel.moves import SetRecipe, set_moves
from momha.tasks.kinds.recipes import Move, Recipe, Seen
from momha.tasks.metrics import Metric, exact_share, mean_score, micro_f1
from momha.tasks.task import Row, Task, TaskInfo

_USUAL_NAMES = ("labels", "tags", "categories", "classes", "topics", "intents")
_LONGEST_INFERRED_LIST = 500
_MOST_NAMED = 20


class Multilabel(Kind):
    closed = True
    metrics: Mapping[str, Metric] = {"f1": mean_score, "exact-match": exact_share, "micro-f1": micro_f1}
    counts_items = True
    recipe = SetRecipe
    harnesses: Mapping[str, dict[str, Any]] = {
        "label-primed-query": {"examples": 32, "primed": True, "example_characters": 400},
        "draft-verification": {"examples": 5, "witnesses": 5},
        "no-model": {"no_model": True},
    }

    def recognises(self, task: Task, records: list[Record], target: str | None) -> bool:
        column = target or next(iter(self.answer_columns(task, names(records))), None)
        if column is None or task.scorer:
            return False
        return sets.are_sets([record.get(column) for record in records], task.labels or [])

    def answer_columns(self, task: Task, columns: list[str]) -> list[str]:
        taken = {normalise(name) for name in task.inputs or ()}
        free = {normalise(name): name for name in columns if normalise(name) not in taken}
        return [] if free.keys() & ANSWER_NAMES else [free[name] for name in _USUAL_NAMES if name in free][:1]

    def read(self, cells: Cells, task: Task) -> Example | None:
        if cells.answer in (None, ""):
            return Example(cells.inputs, []) if task.scorer and not cells.answers else None
        return Example(cells.inputs, sets.target_set(cells.answer, task.labels or []))

    def describe(self, info: TaskInfo, task: Task, visible: list[Row]) -> TaskInfo:
        targets = {row.id: row.target for row in visible}  # A row that comes twice is no sign that labels repeat.
        spellings = Counter(label for target in targets.values() for label in target)
        uses = Counter(normalise(label) for label in spellings.elements())
        usual = {normalise(label): label for label in sorted(spellings, key=lambda label: (spellings[label], label))}
        repeating = sets.mostly_repeat(uses) and len(uses) <= _LONGEST_INFERRED_LIST
        labels = task.labels or (sorted(usual.values()) if repeating else [])
        written = "".join(labels or spellings)
        details = {
            # Where some labels came up only once, others have yet to come up.
            "other_labels": not labels or (not task.labels and 1 in uses.values()),
            "separators": "".join(mark for mark in f"{sets.SEPARATORS}." if mark not in written),
            "most_labels": max((len(row.target) for row in visible), default=0) + 1,
        }
        return info.model_copy(update={"labels": labels, "details": details})

    async def grade(self, prediction: Any, row: Row, bench: Bench) -> Grade:
        wanted, info = {normalise(label) for label in row.target}, bench.info
        try:
            given = {normalise(label) for label in sets.label_set(prediction, [*info.labels, *row.target])}
        except InputError:
            # No fault is named for None, so that the trace can name a reply that was cut off.
            return Grade(0, None if prediction is None else "not-a-list", counts=(0, len(wanted), int(not wanted)))
        counts = right, _, _ = len(wanted & given), len(wanted), len(given)
        if given == wanted:
            return Grade(1, counts=counts)
        fault = "too-many" if len(given) > len(wanted) else "too-few" if len(given) < len(wanted) else None
        if info.labels and given - wanted - set(map(normalise, info.labels)):
            fault = "not-a-label"
        feedback = f"Missing: {_named(wanted - given)}. Extra: {_named(given - wanted)}."
        return Grade(2 * right / (len(wanted) + len(given)), fault, feedback, counts)

    def instruction(self, info: TaskInfo) -> str:
        return info.description or "Give every label that applies to the text, and no other."

    def baseline(self, info: TaskInfo, prompt: str | None) -> Recipe:
        closed = not any(part.details["other_labels"] for part in info.each_part())
        return SetRecipe(prompt=prompt, constrained=closed and not prompt)

    def moves(self, recipe: Any, seen: Seen) -> Iterator[Move[Any]]:
        return set_moves(recipe, seen)


def _named(labels: set[str]) -> str:
    return "; ".join(label[:200] for label in sorted(labels)[:_MOST_NAMED]) or "nothing"


KIND = Multilabel()
