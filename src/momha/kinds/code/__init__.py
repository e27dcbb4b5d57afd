"""Python code: a solution is right when it passes every hidden test.

The solution and its tests each run in a confined process of their own, and only the tests' gives the verdict.
"""

import ast
import asyncio
import json
import math
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from momha.base.concurrency import gather
from momha.base.text import shorten
from momha.data.columns import by_plain_name
from momha.data.files import Record
from momha.data.inference import repeats_like_labels
from momha.data.task import Row, Task, TaskInfo, ToolInfo
from momha.errors import HarnessError, InputError, StoppedError
from momha.kinds.base import Cells, Example, Grade, GradingContext, Kind
from momha.kinds.code.suites import (
    MOST_SECONDS,
    SECONDS,
    Suite,
    check_can_fail,
    count_asserts,
    find_stub,
    has_assert,
    shown_example,
    suite_of,
)
from momha.kinds.recipes import Evidence, Move, Recipe, general_moves
from momha.kit import as_text, normalise
from momha.kit.python_code import LONGEST_CODE, parse_python
from momha.sandbox.protocol import Host, Limits, Outcome

_RUN_EXAMPLES = ToolInfo(
    name="run_examples",
    signature="(code, tests='', example=None)",
    description="Runs code, confined, against the problem's visible examples, or against `tests` (asserts of your "
    "own). Gives {passed, asserts, fault, feedback}. With no asserts it checks only that the code loads. "
    "In learn, pass the train row as `example`.",
)
_MOST_REPAIRS = 3
_PLAN_TOKENS = 120
EXAMPLES = "examples"
TEST_COLUMNS = ("tests", "test", "test_list")
_SETUP_COLUMNS = ("test_imports", "test_setup_code")
_HIDDEN_COLUMNS = (*TEST_COLUMNS, "challenge_test_list")
OWN_COLUMNS = (*_HIDDEN_COLUMNS, *_SETUP_COLUMNS, EXAMPLES, "entry_point", "time_limit", "source_file")
# The clock here is for a program that sleeps or lifts its limit on processor time.
_LIMITS = Limits(seconds=MOST_SECONDS, calls=50_000, output_kb=32 * 1024)
_LONGEST_QUOTE = 600


class CodeRecipe(Recipe):
    """The choices in a harness that writes code."""

    analyse: Literal["never", "hard", "always"] = "never"
    repairs: int = 0
    retry: Literal["repair", "resample"] = "repair"  # What follows a failure on the visible examples.


class Code(Kind):
    """A prediction is a program, or the body of the function that the problem begins."""

    guard = "strict"
    needs_answer = False
    answer_names = ("canonical_solution", "solution", "code", "completion", "reference")
    extractive = False
    own_columns = OWN_COLUMNS
    tools = (_RUN_EXAMPLES,)
    recipe = CodeRecipe
    harnesses: Mapping[str, dict[str, Any]] = {
        "analyse-then-code": {"analyse": "hard"},
        "run-and-repair": {"repairs": 2},
    }

    def recognises(self, task: Task, records: list[Record], target: str | None) -> bool:
        """Take hidden asserts, beside a problem. A file of tests with labels is something else."""
        if task.labels or normalise(target or "") in ("label", "class") or _is_label(records, target):
            return False
        if any(normalise(name) in TEST_COLUMNS for name in task.inputs or ()):
            return False
        rows = [by_plain_name(record) for record in records]
        cells = [row[name] for row in rows for name in TEST_COLUMNS if row.get(name)]
        besides = {name for row in rows for name in row} - {*self.own_columns, normalise(target or ""), "id"}
        return bool(besides) and 2 * sum(map(_holds_asserts, cells)) > len(records)

    def read(self, cells: Cells, task: Task) -> Example | None:
        """Read the problem, its visible examples, any solution, and the hidden tests."""
        return _read_example(cells, needs_tests=not task.scorer)

    def describe(self, info: TaskInfo, task: Task, visible: list[Row]) -> TaskInfo:
        """Note the length from which a problem counts as hard."""
        lengths = sorted(len(as_text(row.inputs).split()) for row in visible)
        return info.model_copy(update={"details": {"hard_from_words": lengths[2 * len(lengths) // 3]}})

    def complete(self, inputs: dict[str, Any], info: TaskInfo) -> dict[str, Any]:
        """Give the visible examples as source."""
        return {**inputs, EXAMPLES: _as_source(inputs.get(EXAMPLES))}

    async def grade(self, prediction: Any, row: Row, context: GradingContext) -> Grade:
        """Run the hidden tests."""
        verdict = await _judge(prediction, row.inputs, Suite(**row.reference), context)
        return Grade(float(verdict.fault is None), verdict.fault, verdict.feedback)

    async def use_tool(
        self, name: str, arguments: dict[str, Any], inputs: dict[str, Any], context: GradingContext
    ) -> Any:
        """Run code against the visible examples, or against the harness's own asserts."""
        if isinstance(example := arguments.get("example"), dict):
            inputs = {name: value for name, value in example.items() if name != "target"}
        try:
            suite = suite_of(_as_source(arguments.get("tests")) or _visible_tests(inputs), find_stub(inputs))
        except InputError as error:
            raise HarnessError("tool", str(error)) from None
        verdict = await _judge(arguments["code"], inputs, suite, context)
        return {"passed": verdict.fault is None, "asserts": count_asserts(suite.tests), **vars(verdict)}

    def instruction(self, info: TaskInfo) -> str:
        """Ask for one block of code."""
        return (
            f"{info.description or 'Solve the problem in Python.'} Reply with the complete function and its imports "
            "in one code block. Keep the given names. Leave out docstrings, comments, tests and explanations."
        )

    def moves(self, recipe: CodeRecipe, seen: Evidence) -> Iterator[Move]:
        """Yield its own moves, and then the general ones."""
        yield from _code_moves(recipe, seen)
        yield from general_moves(recipe, seen)


@dataclass(frozen=True)
class Verdict:
    """Why the tests failed. Without a fault, they passed."""

    fault: str | None = None
    feedback: str = ""


async def _judge(code: Any, inputs: dict[str, Any], suite: Suite, context: GradingContext) -> Verdict:
    if not isinstance(code, str) or not code.strip() or len(code) > LONGEST_CODE:
        return Verdict("no-code", f"Give Python source as text, of at most {LONGEST_CODE:,} characters.")
    stub = find_stub(inputs)
    return await _run_tests(stub.completed(code) if stub else code, suite, context)


def _visible_tests(inputs: dict[str, Any]) -> str:
    """Return the asserts that a harness may run. Examples in prose are for the model alone."""
    if _holds_asserts(inputs.get(EXAMPLES)):
        return _as_source(inputs[EXAMPLES])
    stub = find_stub(inputs)
    return "\n".join(stub.examples()) if stub else ""


def _is_label(records: list[Record], target: str | None) -> bool:
    """Return whether the answers are labels. Solutions may repeat too, but they are code."""
    is_code = any(re.search(r"[(=\n]", str(record.get(target or ""))) for record in records)
    return target is not None and not is_code and repeats_like_labels(records, target)


def _code_moves(recipe: CodeRecipe, seen: Evidence) -> Iterator[Move]:
    errors, rows = seen.errors(), max(len(seen.rows), 1)
    if not recipe.repairs:
        broken = seen.errors("syntax-error", "exception", "missing-name", "timeout", "no-code")
        why = f"{errors} solutions fail, {broken} of them without a result. Run the examples, and repair what fails."
        yield Move("run-and-repair", recipe.but(repairs=1), why, 0.25 * (errors + broken), seen.tokens * errors / rows)
    else:
        failing = seen.errors(where=lambda row: row.notes.get("examples_pass") is False)
        why, more = f"{failing} solutions still fail their visible examples.", seen.tokens * failing / rows
        if recipe.repairs < _MOST_REPAIRS:
            yield Move("more-repairs", recipe.but(repairs=recipe.repairs + 1), f"{why} Try again.", 0.2 * failing, more)
        if recipe.retry == "repair":
            why += " A model may repeat its mistake when shown it. Sample afresh."
            yield Move("resample", recipe.but(retry="resample"), why, 0.25 * failing)
    wrong, planning = seen.errors("wrong"), seen.tokens + 2 * _PLAN_TOKENS
    if recipe.analyse == "never":
        why = f"{wrong} solutions run but give wrong results. Analyse the longer problems before coding."
        yield Move("analyse-hard", recipe.but(analyse="hard"), why, 0.15 * wrong, planning / 3)
    elif recipe.analyse == "hard":
        unplanned = seen.errors("wrong", where=lambda row: not row.notes.get("analysed"))
        why = f"{unplanned} wrong solutions had no analysis. Analyse every problem."
        yield Move("analyse-all", recipe.but(analyse="always"), why, 0.1 * unplanned, planning / 2)
    if recipe.analyse != "never":
        why = "The analysis costs a call. See whether the code is as good without it."
        yield Move("no-analysis", recipe.but(analyse="never"), why, -0.02 * len(seen.rows), -seen.tokens / 3)


def _as_source(cell: Any) -> str:
    """Return a cell as Python text. It may be a list of statements, which a CSV file holds as text."""
    if isinstance(cell, str) and cell.lstrip().startswith("["):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                cell = parse(cell.strip())
                break
    if isinstance(cell, list):
        return "\n".join(map(_as_source, cell))
    return "" if cell is None or cell != cell else str(cell).replace("\r\n", "\n").strip()


def _holds_asserts(cell: Any) -> bool:
    source = _as_source(cell)
    tree = parse_python(source) if "assert" in source else None
    return tree is not None and has_assert(tree)


def _read_example(cells: Cells, needs_tests: bool) -> Example | None:
    if hidden := [name for name in cells.inputs if normalise(name) in _HIDDEN_COLUMNS]:
        raise InputError(f"the hidden tests in {hidden[0]!r} cannot be an input. Put visible ones in {EXAMPLES!r}")
    record, stub = by_plain_name(cells.record), find_stub(cells.inputs)
    columns = [name for name in TEST_COLUMNS if name in record]
    if needs_tests and not columns:
        raise InputError("a code task needs a column named 'tests', with asserts")
    tests, examples = _as_source(record[columns[0]]) if columns else "", _as_source(record.get(EXAMPLES))
    if needs_tests and not tests:
        return None
    suite = None
    if tests:
        setup = "\n".join(_as_source(record.get(name)) for name in _SETUP_COLUMNS).strip()
        entry_point = _as_source(record.get("entry_point"))
        suite = suite_of(f"{setup}\n{tests}", stub, entry_point, _seconds(_as_source(record.get("time_limit"))))
        check_can_fail(suite)
        examples = examples or ("" if stub else shown_example(setup, tests, suite))
    solution = "" if any(normalise(name) in TEST_COLUMNS for name in cells.answers) else str(cells.answer or "")
    if solution and stub:
        untrimmed = cells.record.get(next(iter(cells.answers)), solution)
        solution = stub.completed(str(untrimmed).rstrip())
    inputs = {name: value for name, value in cells.inputs.items() if normalise(name) != EXAMPLES}
    return Example({**inputs, EXAMPLES: examples}, solution.replace("\r\n", "\n").strip(), suite and asdict(suite))


def _seconds(text: str) -> int:
    with suppress(ValueError):
        if 0 < (seconds := float(text or SECONDS)) <= MOST_SECONDS:
            return math.ceil(seconds)
    raise InputError(f"time_limit must be a number of seconds, over 0 and at most {MOST_SECONDS}")


@cache
def _source() -> str:
    return Path(__file__).with_name("confined.py").read_text(encoding="utf-8")


class _Relay:
    """Passes text between the solution and its tests, unread. None tells one that the other has ended."""

    def __init__(self) -> None:
        self.to_tests: asyncio.Queue[Any] = asyncio.Queue()
        self.to_solution: asyncio.Queue[Any] = asyncio.Queue()
        self.solution_ready = self.solution_missed = self.tests_ended = False

    async def from_tests(self, _: str, arguments: dict[str, Any]) -> Any:
        """Pass on the tests' message, and return the solution's answer."""
        if self.solution_missed:
            return None
        self.to_solution.put_nowait(arguments["message"])
        answer = await self.to_tests.get()
        self.solution_missed = answer is None
        return answer

    async def from_solution(self, _: str, arguments: dict[str, Any]) -> Any:
        """Pass on the solution's answer, and return the tests' next message."""
        if self.tests_ended:
            return None
        if self.solution_ready:
            self.to_tests.put_nowait(str(arguments.get("message")))
        self.solution_ready = True
        return await self.to_solution.get()


async def _run_tests(program: str, suite: Suite, context: GradingContext) -> Verdict:
    runner, relay = await context.confined(_source(), _LIMITS), _Relay()

    async def solve() -> Outcome:
        outcome = await runner.run({"program": program, "seconds": suite.seconds}, 0, Host(tool=relay.from_solution))
        relay.to_tests.put_nowait(None)
        return outcome

    async def test() -> Outcome:
        seed = zlib.crc32(suite.tests.encode(errors="replace"))  # Repeatable, yet unknown to the solution.
        outcome = await runner.run(asdict(suite), seed, Host(tool=relay.from_tests))
        relay.tests_ended = True
        relay.to_solution.put_nowait(None)
        return outcome

    solving, testing = await gather([solve(), test()])
    if not relay.solution_ready:  # None of the program has run.
        cause = solving.failure or testing.failure
        raise StoppedError(f"The process that runs code did not start: {cause.message if cause else 'it ended'}")
    report = (testing.result or {}).get("prediction", {})
    if relay.solution_missed or not report:
        fault, why = _ending(solving if relay.solution_missed else testing, suite)
    else:
        fault, why = report["fault"], report["why"]
    lines = [f"Failed: {report['at']}" if report.get("at") else "", why]
    return Verdict(fault, "\n".join(shorten(line, _LONGEST_QUOTE) for line in lines if line))


def _ending(outcome: Outcome, suite: Suite) -> tuple[str, str]:
    kind = outcome.failure.kind if outcome.failure else None
    if kind == "timeout" or {"timed_out": True} in outcome.notes:
        return "timeout", f"The code ran for over {suite.seconds:g} s."
    if kind in ("calls", "output", "memory"):
        return "exception", "The code gave more data than the tests can take."
    return "exit", "The code ended its process before the tests were done."


KIND = Code()
