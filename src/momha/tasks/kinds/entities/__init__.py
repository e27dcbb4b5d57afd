"""Named entities: every mention in a text, each with its type."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from momha.base.errors import InputError
from momha.kit import normalise
from momha.tasks import columns
from momha.tasks.conll import TAG
from momha.tasks.files import Record
from momha.tasks.flattening import read_table
from momha.tasks.kinds.entities.annotations import as_tokens, cuts_through_words, read_annotation
from momha.tasks.kinds.entities.scoring import grade_entities, unspaced
from momha.tasks.kinds.kind import Bench, Cells, Example, Grade, Kind
from momha.tasks.kinds.recipes import Move, Recipe, Seen
from momha.tasks.kinds.whole_file import OnceATask
from momha.tasks.metrics import Metric, exact_share, mean_score, micro_f1
from momha.tasks.structured import decoded, strict_object
from momha.tasks.task import Row, Task, TaskInfo

_PLAIN_NAMES = ("entities", "ner_tags", "ner", "spans", "mentions")
_SAMPLE = 1000


class EntitiesRecipe(Recipe):
    constrained: bool = False
    in_text: bool = False
    per_type: bool = False
    no_model: bool = False  # A tagger answers alone, and no other choice applies.


class Entities(Kind):
    metrics: Mapping[str, Metric] = {"micro-f1": micro_f1, "row-f1": mean_score, "exact": exact_share}
    counts_items = True
    answer_names = (*_PLAIN_NAMES, *sorted(columns.ANSWER_NAMES), "labels", "tags")
    own_columns = ("pos_tags", "chunk_tags", *_PLAIN_NAMES)  # Other markings of the same text.
    recipe = EntitiesRecipe
    harnesses: Mapping[str, dict[str, Any]] = {
        "single-pass": {"per_type": False},
        "pass-per-type": {"per_type": True},
        "no-model": {"no_model": True},
    }

    def recognises(self, task: Task, records: list[Record], target: str | None) -> bool:
        """Most answers can be read as entities, and most of those are in the text."""
        known = columns.names(records)
        if not task.targets and normalise(target) not in columns.ANSWER_NAMES:
            target = next((name for usual in self.answer_names for name in known if normalise(name) == usual), target)
        if target is None or task.json_schema is not None or len(task.targets) > 1:
            return False
        inputs = task.inputs or [name for name in known if name != target]
        answered = [record for record in records if record.get(target) not in (None, "")]
        read, found = 0, []
        for record in answered:
            if _is_annotation(cell := decoded(record[target])):
                with suppress(InputError):
                    entities = read_annotation(cell, record, inputs, task.labels or [])
                    text = unspaced(" ".join(str(_joined(value)) for name, value in record.items() if name != target))
                    found += [unspaced(entity["text"]) in text for entity in entities]
                    read += 1
        if normalise(target) == "ner_tags" and answered:  # Numbered tags too: `read` then asks for their names.
            return True
        return 2 * read > len(answered) and (2 * sum(found) > len(found) or normalise(target) in _PLAIN_NAMES)

    def read(self, cells: Cells, task: Task) -> Example | None:
        inputs = {name: _joined(value) for name, value in cells.inputs.items()}
        if cells.answer in (None, ""):
            return Example(inputs, "") if task.scorer else None
        if _counts_tokens(task, next(iter(cells.answers)), *inputs):
            raise InputError("most offsets cut through a word. They must count characters, not tokens")
        entities = read_annotation(cells.answer, cells.record, list(inputs), task.labels or [])
        spelling = {normalise(name): name for name in _given_types(task)}
        for entity in entities if spelling else ():
            if normalise(entity["type"]) not in spelling:
                raise InputError(f"the type {entity['type']!r:.80} is not among the given labels")
            entity["type"] = spelling[normalise(entity["type"])]
        return Example(inputs, entities)

    def describe(self, info: TaskInfo, task: Task, visible: list[Row]) -> TaskInfo:
        used = sorted({entity["type"] for row in visible for entity in row.target})
        types = _given_types(task) or list({normalise(name): name for name in used}.values())
        if not types:
            raise InputError("No row has an entity, so the types are unknown. Name them with --labels.")
        entity = strict_object({"text": {"type": "string"}, "type": {"type": "string", "enum": types}})
        schema = strict_object({"entities": {"type": "array", "items": entity}})
        return info.model_copy(update={"labels": types, "details": {**info.details, "schema": schema}})

    def complete(self, inputs: dict[str, Any], info: TaskInfo) -> dict[str, Any]:
        return {name: _joined(value) for name, value in inputs.items()}

    async def grade(self, prediction: Any, row: Row, bench: Bench) -> Grade:
        return grade_entities(prediction, row, bench.info.labels)

    def instruction(self, info: TaskInfo) -> str:
        return info.description or "Find the named entities in the text."

    def baseline(self, info: TaskInfo, prompt: str | None) -> Recipe:
        return EntitiesRecipe(prompt=prompt, constrained=not prompt)

    def moves(self, recipe: EntitiesRecipe, seen: Seen) -> Iterator[Move[EntitiesRecipe]]:
        errors, types = seen.errors(), len(seen.info.labels)
        if not recipe.constrained:
            malformed = seen.errors("not-a-list", "not-an-entity", "unknown-type")
            why = f"{malformed} replies are not lists of known types. State the form, and enforce it with a schema."
            yield Move("constrain-by-schema", recipe.but(constrained=True), why, 0.5 * malformed + 0.05 * errors, 60)
        if not recipe.in_text:
            invented = seen.errors("not-in-text")
            why = f"{invented} wrong answers have a mention that is not in the text. Drop such mentions."
            yield Move("drop-mentions-not-in-text", recipe.but(in_text=True), why, 0.5 * invented)
        if recipe.per_type:
            why = f"One pass for each of {types} types takes {seen.tokens:.0f} tokens. Ask for all types at once."
            yield Move("single-pass", recipe.but(per_type=False), why, 0, seen.tokens / max(types, 1) - seen.tokens)
        elif types > 1:
            why = f"{errors} errors come with {types} types to look for at once. Ask for one type at a time."
            yield Move("pass-per-type", recipe.but(per_type=True), why, 0.08 * errors, (types - 1) * seen.tokens)


@OnceATask
def _counts_tokens(task: Task, column: str, *inputs: str) -> bool:
    return cuts_through_words(read_table(task, task.data).records[:_SAMPLE], column, list(inputs))


def _is_annotation(cell: Any) -> bool:
    """An object of single values is a record to extract, and one word is a label."""
    if isinstance(cell, dict):
        return all(isinstance(value, list) for value in cell.values())
    return isinstance(cell, list) or (isinstance(cell, str) and len(cell.split()) > 1)


def _joined(cell: Any) -> Any:
    return " ".join(tokens) if (tokens := as_tokens(cell)) else cell


def _given_types(task: Task) -> list[str]:
    """The labels are the types, or else the tags."""
    labels = task.labels or []
    if "O" in labels and all(map(TAG.fullmatch, labels)):
        return list(dict.fromkeys(tag.partition("-")[2] for tag in labels if tag != "O"))
    return labels


KIND = Entities()
