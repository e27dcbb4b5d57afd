"""Python code: a solution is right when it passes every hidden test."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from momha.base.errors import HarnessError, InputError
from momha.kit import as_text, normalise
from momha.kit.python_code import LONGEST_CODE
from momha.tasks.columns import by_plain_name
from momha.tasks.files import Record
from momha.tasks.inference import repeats_like_labels
from momha.tasks.kinds.code import reading
from momha.tasks.kinds.code.reading import EXAMPLES
from momha.tasks.kinds.code.recipe import CodeRecipe, code_moves
from momha.tasks.kinds.code.running import Verdict, run_tests
from momha.tasks.kinds.code.stubs import find_stub
from momha.tasks.kinds.code.suites import Suite, count_asserts, suite_of
from momha.tasks.kinds.kind import Bench, Cells, Example, Grade, Kind
from momha.tasks.kinds.recipes import Move, Seen
from momha.tasks.task import Row, Task, TaskInfo, ToolInfo

_RUN_EXAMPLES = ToolInfo(
    name="run_examples",
    signature="(code, tests='', example=None)",
    description="Runs code, confined, against the problem's visible examples, or against `tests` (asserts of your "
    "own). Gives {passed, asserts, fault, feedback}. With no asserts it checks only that the code loads. "
    "In learn, pass the train row as `example`.",
)


async def _judge(code: Any, inputs: dict[str, Any], suite: Suite, bench: Bench) -> Verdict:
    if not isinstance(code, str) or not code.strip() or len(code) > LONGEST_CODE:
        return Verdict("no-code", f"Give Python source as text, of at most {LONGEST_CODE:,} characters.")
    stub = find_stub(inputs)
    return await run_tests(stub.completed(code) if stub else code, suite, bench)


def _visible_tests(inputs: dict[str, Any]) -> str:
    """Examples in prose are for the model alone."""
    if reading.holds_asserts(inputs.get(EXAMPLES)):
        return reading.as_source(inputs[EXAMPLES])
    stub = find_stub(inputs)
    return "\n".join(stub.examples()) if stub else ""


def _is_label(records: list[Record], target: str | None) -> bool:
    """Solutions may repeat too, but they are code."""
    is_code = any(re.search(r"[(=\n]", str(record.get(target or ""))) for record in records)
    return target is not None and not is_code and repeats_like_labels(records, target)


class Code(Kind):
    guard = "strict"
    needs_answer = False
    answer_names = ("canonical_solution", "solution", "code", "completion", "reference")
    extractive = False
    own_columns = reading.OWN_COLUMNS
    tools = (_RUN_EXAMPLES,)
    recipe = CodeRecipe
    harnesses: Mapping[str, dict[str, Any]] = {
        "analyse-then-code": {"analyse": "hard"},
        "run-and-repair": {"repairs": 2},
    }

    def recognises(self, task: Task, records: list[Record], target: str | None) -> bool:
        """Hidden asserts, beside a problem. A file of tests with labels is something else."""
        if task.labels or normalise(target or "") in ("label", "class") or _is_label(records, target):
            return False
        if any(normalise(name) in reading.TEST_COLUMNS for name in task.inputs or ()):
            return False
        rows = [by_plain_name(record) for record in records]
        cells = [row[name] for row in rows for name in reading.TEST_COLUMNS if row.get(name)]
        besides = {name for row in rows for name in row} - {*self.own_columns, normalise(target or ""), "id"}
        return bool(besides) and 2 * sum(map(reading.holds_asserts, cells)) > len(records)

    def read(self, cells: Cells, task: Task) -> Example | None:
        return reading.read_example(cells, needs_tests=not task.scorer)

    def describe(self, info: TaskInfo, task: Task, visible: list[Row]) -> TaskInfo:
        lengths = sorted(len(as_text(row.inputs).split()) for row in visible)
        return info.model_copy(update={"details": {"hard_from_words": lengths[2 * len(lengths) // 3]}})

    def complete(self, inputs: dict[str, Any], info: TaskInfo) -> dict[str, Any]:
        return {**inputs, EXAMPLES: reading.as_source(inputs.get(EXAMPLES))}

    async def grade(self, prediction: Any, row: Row, bench: Bench) -> Grade:
        verdict = await _judge(prediction, row.inputs, Suite(**row.reference), bench)
        return Grade(float(verdict.fault is None), verdict.fault, verdict.feedback)

    async def use_tool(self, name: str, arguments: dict[str, Any], inputs: dict[str, Any], bench: Bench) -> Any:
        if isinstance(example := arguments.get("example"), dict):
            inputs = {name: value for name, value in example.items() if name != "target"}
        try:
            suite = suite_of(reading.as_source(arguments.get("tests")) or _visible_tests(inputs), find_stub(inputs))
        except InputError as error:
            raise HarnessError("tool", str(error)) from None
        verdict = await _judge(arguments["code"], inputs, suite, bench)
        return {"passed": verdict.fault is None, "asserts": count_asserts(suite.tests), **vars(verdict)}

    def instruction(self, info: TaskInfo) -> str:
        return (
            f"{info.description or 'Solve the problem in Python.'} Reply with the complete function and its imports "
            "in one code block. Keep the given names. Leave out docstrings, comments, tests and explanations."
        )

    def moves(self, recipe: CodeRecipe, seen: Seen) -> Iterator[Move[Any]]:
        return code_moves(recipe, seen)


KIND = Code()
