"""Extraction: a record with several fields for each example."""

from collections.abc import Iterator, Mapping
from typing import Any

from momha.base.errors import InputError
from momha.kit import normalise
from momha.kit.records import field_key, pick_fields
from momha.tasks.columns import ANSWER_NAMES, names
from momha.tasks.files import Record
from momha.tasks.kinds.extract.fields import describe_fields
from momha.tasks.kinds.extract.given_schema import load_schema
from momha.tasks.kinds.extract.scoring import grade_record
from momha.tasks.kinds.kind import Bench, Cells, Example, Grade, Kind
from momha.tasks.kinds.recipes import Move, Recipe, Seen
from momha.tasks.kinds.whole_file import OnceATask
from momha.tasks.metrics import Metric, exact_share, mean_score
from momha.tasks.structured import decoded
from momha.tasks.task import Row, Task, TaskInfo


class ExtractRecipe(Recipe):
    constrained: bool = False
    ask_again: bool = False


class Extract(Kind):
    closed = True
    metrics: Mapping[str, Metric] = {"fields": mean_score, "record": exact_share}
    counts_items = True
    answer_names = (*sorted(ANSWER_NAMES), "record", "fields", "extracted")
    recipe = ExtractRecipe
    harnesses: Mapping[str, dict[str, Any]] = {"schema": {"constrained": True}, "ask-again": {"ask_again": True}}

    def recognises(self, task: Task, records: list[Record], target: str | None) -> bool:
        if load_schema(task.json_schema, task.decoder) or len(task.targets) > 1:
            return True
        column = target or next((name for name in names(records) if normalise(name) in self.answer_names), "")
        answers = [decoded(record[column]) for record in records if record.get(column) not in (None, "")]
        return 2 * sum(isinstance(answer, dict) for answer in answers) > len(answers)

    def answer_columns(self, task: Task, columns: list[str]) -> list[str]:
        fields = _stated_fields(task)
        inputs = set(map(normalise, task.inputs or ()))
        free = {name: name for name in columns if normalise(name) not in inputs}
        found = pick_fields(free, fields)
        if len(found) == len(fields):
            return list(found.values())
        if not found or any(normalise(name) in self.answer_names for name in free if name not in found.values()):
            return []  # One column holds whole records.
        missing = next(name for name in fields if name not in found)
        raise InputError(f"The schema's field {missing!r} has no column. Add one, or name the answers with --target.")

    def read(self, cells: Cells, task: Task) -> Example | None:
        if all(value == "" for value in cells.answers.values()):
            return Example(cells.inputs, "") if task.scorer else None
        fields = _stated_fields(task)
        record = {name: None if value == "" else decoded(value) for name, value in cells.answers.items()}
        if len(record) == 1 and not pick_fields(record, fields):
            return Example(cells.inputs, _whole_record(decoded(cells.answer), fields))
        if fields and (unknown := [name for name in record if field_key(name) not in map(field_key, fields)]):
            raise InputError(f"the answer column {unknown[0]!r} is not a field of the schema")
        return Example(cells.inputs, pick_fields(record, fields) if fields else record)

    def describe(self, info: TaskInfo, task: Task, visible: list[Row]) -> TaskInfo:
        given, records = (
            load_schema(task.json_schema, task.decoder),
            [row.target for row in visible if row.target != ""],
        )
        if given and records:  # The answer columns may be only some of its fields.
            given["properties"] = {name: field for name, field in given["properties"].items() if name in records[0]}
        if not (given or any(records)):
            raise InputError("No row has a field to extract. Name the fields with --target or --schema.")
        return info.model_copy(update={"details": info.details | describe_fields(given, records)})

    async def grade(self, prediction: Any, row: Row, bench: Bench) -> Grade:
        return grade_record(prediction, row.target, bench.info.details)

    def instruction(self, info: TaskInfo) -> str:
        return info.description or "Extract a record from the text."

    def baseline(self, info: TaskInfo, prompt: str | None) -> Recipe:
        return ExtractRecipe(prompt=prompt, constrained=not prompt)

    def moves(self, recipe: ExtractRecipe, seen: Seen) -> Iterator[Move[ExtractRecipe]]:
        errors = seen.errors()
        if not recipe.constrained:
            malformed = seen.errors("not-an-object", "no-fields")
            why = f"{errors} records are wrong, and {malformed} are unreadable. List the fields and enforce the schema."
            yield Move("constrain-by-schema", recipe.but(constrained=True), why, 0.6 * malformed + 0.2 * errors, 80)
        if not recipe.ask_again:
            why = f"{errors} records are wrong. Ask again for the fields that are missing, or not found in the text."
            yield Move("ask-again", recipe.but(ask_again=True), why, 0.15 * seen.errors("wrong"), 0.6 * seen.tokens)


@OnceATask
def _stated_fields(task: Task) -> list[str]:
    return list(load_schema(task.json_schema, task.decoder).get("properties", ()))


def _whole_record(cell: Any, fields: list[str]) -> dict[str, Any]:
    if not isinstance(cell, dict):
        raise InputError(f"the answer must be a JSON object, not {cell!r:.80}; or name several columns with --target")
    found = pick_fields(cell, fields)
    if fields and cell and not found:
        raise InputError(f"the answer has none of the schema's fields: {', '.join(fields)}")
    return dict.fromkeys(fields) | found if fields else cell


KIND = Extract()
