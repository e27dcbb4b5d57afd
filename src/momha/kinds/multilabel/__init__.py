"""Several labels for each example, from a closed list or from none."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from momha.data.columns import ANSWER_NAMES, decoded, names
from momha.data.files import Record
from momha.data.task import Row, Task, TaskInfo
from momha.errors import InputError
from momha.kinds.base import Cells, Example, Grade, GradingContext, Kind, as_items
from momha.kinds.metrics import Metric, exact_share, mean_score, micro_f1
from momha.kinds.recipes import BYTES_A_TOKEN, Evidence, Move, Recipe, general_moves
from momha.kit import normalise

_USUAL_NAMES = ("labels", "tags", "categories", "classes", "topics", "intents")
_LONGEST_INFERRED_LIST = 500
_MOST_NAMED = 20
_PRIMED, _WITNESSES, _EXCERPT = 8, 2, 400
SEPARATORS = ";|,"
_FEWEST_JOINED = 0.1


class SetRecipe(Recipe):
    """The choices in a harness for sets of labels."""

    constrained: bool = False  # The reply is JSON that can hold only listed labels.
    lean: Literal["fewer", "more"] | None = None
    primed: bool = False  # The nearest examples are chosen to cover the labels.
    witnesses: int = 0  # Check the draft against so many examples for it, and as many against it.
    example_characters: int | None = None


class Multilabel(Kind):
    """The grade is the F1 of a row's set of labels."""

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
        """Take a table whose answers are sets."""
        column = target or next(iter(self.answer_columns(task, names(records))), None)
        if column is None or task.scorer:
            return False
        return _are_sets([record.get(column) for record in records], task.labels or [])

    def answer_columns(self, task: Task, columns: list[str]) -> list[str]:
        """Return a column with a usual name such as `tags`, unless another is named like an answer."""
        taken = {normalise(name) for name in task.inputs or ()}
        free = {normalise(name): name for name in columns if normalise(name) not in taken}
        return [] if free.keys() & ANSWER_NAMES else [free[name] for name in _USUAL_NAMES if name in free][:1]

    def read(self, cells: Cells, task: Task) -> Example | None:
        """Read the answer as a sorted list of labels."""
        if cells.answer in (None, ""):
            return Example(cells.inputs, []) if task.scorer and not cells.answers else None
        return Example(cells.inputs, _target_set(cells.answer, task.labels or []))

    def describe(self, info: TaskInfo, task: Task, visible: list[Row]) -> TaskInfo:
        """List the labels if they repeat, and note how a reply may write them."""
        targets = {row.id: row.target for row in visible}  # A row that comes twice is no sign that labels repeat.
        spellings = Counter(label for target in targets.values() for label in target)
        uses = Counter(normalise(label) for label in spellings.elements())
        usual = {normalise(label): label for label in sorted(spellings, key=lambda label: (spellings[label], label))}
        repeating = _mostly_repeat(uses) and len(uses) <= _LONGEST_INFERRED_LIST
        labels = task.labels or (sorted(usual.values()) if repeating else [])
        written = "".join(labels or spellings)
        details = {
            # Where some labels came up only once, others have yet to come up.
            "other_labels": not labels or (not task.labels and 1 in uses.values()),
            "separators": "".join(mark for mark in f"{SEPARATORS}." if mark not in written),
            "most_labels": max((len(row.target) for row in visible), default=0) + 1,
        }
        return info.model_copy(update={"labels": labels, "details": details})

    async def grade(self, prediction: Any, row: Row, context: GradingContext) -> Grade:
        """Count the labels that are right, wanted and given."""
        wanted, info = {normalise(label) for label in row.target}, context.info
        try:
            given = {normalise(label) for label in _label_set(prediction, [*info.labels, *row.target])}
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
        """Return the task's description, or a plain one."""
        return info.description or "Give every label that applies to the text, and no other."

    def baseline(self, info: TaskInfo, prompt: str | None) -> Recipe:
        """Allow only listed labels, if the list is whole and the user gave no prompt."""
        closed = not any(part.details["other_labels"] for part in info.each_part())
        return SetRecipe(prompt=prompt, constrained=closed and not prompt)

    def moves(self, recipe: SetRecipe, seen: Evidence) -> Iterator[Move]:
        """Yield its own moves, and then the general ones."""
        yield from _set_moves(recipe, seen)
        yield from general_moves(recipe, seen)


def _named(labels: set[str]) -> str:
    return "; ".join(label[:200] for label in sorted(labels)[:_MOST_NAMED]) or "nothing"


def _set_moves(recipe: SetRecipe, seen: Evidence) -> Iterator[Move]:
    errors, each = seen.errors(), seen.example_tokens
    if all(part.labels for part in seen.info.each_part()) and not recipe.constrained:
        astray = seen.errors("not-a-label", "truncated")
        why = f"{astray} replies were cut off or held a label that is not listed. Allow only listed labels."
        yield Move("listed-labels", recipe.but(constrained=True), why, 0.4 * astray + 0.05 * errors)
    many, few = seen.errors("too-many"), seen.errors("too-few")
    for lean, excess in (("fewer", many - few), ("more", few - many)):
        if recipe.lean != lean:
            why = f"{many} answers had too many labels, and {few} too few. Ask for {lean}."
            yield Move(f"{lean}-labels", recipe.but(lean=lean), why, 0.15 * excess, 12)
    if not recipe.retrieves:
        return
    if not recipe.primed:
        count = max(recipe.examples, _PRIMED)
        why = f"{errors} errors remain, and the nearest examples may all share a label. Show {count} that differ."
        changed = recipe.but(primed=True, examples=count)
        yield Move("label-primed", changed, why, 0.12 * errors, (count - recipe.examples) * each)
    if not recipe.witnesses:
        why = f"{errors} errors remain. Check each draft against examples that share its labels, and some that do not."
        more = seen.tokens + 2 * _WITNESSES * each
        yield Move("verify-draft", recipe.but(witnesses=_WITNESSES), why, 0.12 * errors, more)
    if not recipe.example_characters and (spare := each - _EXCERPT / BYTES_A_TOKEN) > each / 3:
        why = f"An example takes about {each:.0f} tokens. Show only its first {_EXCERPT} characters."
        fixes = seen.errors("context", "tokens") - 0.02 * len(seen.rows)
        yield Move("shorter-examples", recipe.but(example_characters=_EXCERPT), why, fixes, -spare * recipe.examples)


def _label_set(value: Any, known: list[str]) -> list[str]:
    """Return the labels in a cell or a prediction. A text that is wholly one known label is not cut."""
    if isinstance(value, str) and normalise(value) in map(normalise, known):
        return [value]
    items = [" ".join(item.split()) for item in as_items(value, SEPARATORS, "the labels") if item]
    if not items and decoded(value) != []:
        raise InputError("the labels are blank; write [] for none")
    return items


def _target_set(cell: Any, given_labels: list[str]) -> list[str]:
    """Return an answer's labels sorted, so that equal sets are equal lists."""
    items = _label_set(cell, given_labels)
    if len(items) > 2 and set(items) <= {"0", "1", "0.0", "1.0", "True", "False"}:
        raise InputError("the answer is a flag for each label; list the names of those that apply")
    spelling = {normalise(label): label for label in given_labels or items}
    if unknown := [item for item in items if normalise(item) not in spelling]:
        raise InputError(f"the label {unknown[0]!r:.80} is not among the given labels")
    return sorted({spelling[normalise(item)] for item in items})


def _mostly_repeat(uses: Counter[str]) -> bool:
    return 2 * sum(count for count in uses.values() if count > 1) > uses.total()


def _are_sets(cells: list[Any], given_labels: list[str]) -> bool:
    """Return whether cells hold sets. A separator may be part of a name, so text does only if parts stand alone too."""
    filled = [decoded(cell) for cell in cells if cell not in (None, "") and cell == cell]
    try:
        found = [frozenset(map(normalise, _label_set(cell, given_labels))) for cell in filled]
    except InputError:
        return False
    if 2 * sum(isinstance(cell, list) for cell in cells) > len(filled):
        return True
    if 2 * sum(isinstance(cell, list) for cell in filled) > len(filled):
        # As text, a list of numbers may be one label's name, such as the range [0, 10].
        if any(isinstance(item, str) for cell in filled if isinstance(cell, list) for item in cell):
            return True
        return len(set(map(len, found))) > 1 or len(set(found)) > len(frozenset().union(*found))
    joined = [labels for labels in found if len(labels) > 1]
    alone = {label for labels in found if len(labels) == 1 for label in labels}
    recombined = {labels for labels in joined if labels <= alone}
    uses = Counter(label for labels in found for label in labels)
    return len(recombined) > 1 and len(joined) >= _FEWEST_JOINED * len(found) and _mostly_repeat(uses)


KIND = Multilabel()
