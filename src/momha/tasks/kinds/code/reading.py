"""A record's tests, solution and visible examples."""

import ast
import json
import math
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from momha.base.errors import InputError
from momha.kit import normalise
from momha.kit.python_code import parse_python
from momha.tasks.columns import by_plain_name
from momha.tasks.kinds.code import suites
from momha.tasks.kinds.code.stubs import find_stub
from momha.tasks.kinds.kind import Cells, Example

EXAMPLES = "examples"
TEST_COLUMNS = ("tests", "test", "test_list")
_SETUP_COLUMNS = ("test_imports", "test_setup_code")
_HIDDEN_COLUMNS = (*TEST_COLUMNS, "challenge_test_list")
OWN_COLUMNS = (*_HIDDEN_COLUMNS, *_SETUP_COLUMNS, EXAMPLES, "entry_point", "time_limit", "source_file")


def as_source(cell: Any) -> str:
    """Python text, or a list of statements, which a CSV file holds as text."""
    if isinstance(cell, str) and cell.lstrip().startswith("["):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                cell = parse(cell.strip())
                break
    if isinstance(cell, list):
        return "\n".join(map(as_source, cell))
    return "" if cell is None or cell != cell else str(cell).replace("\r\n", "\n").strip()


def holds_asserts(cell: Any) -> bool:
    source = as_source(cell)
    tree = parse_python(source) if "assert" in source else None
    return tree is not None and suites.has_assert(tree)


def read_example(cells: Cells, needs_tests: bool) -> Example | None:
    if hidden := [name for name in cells.inputs if normalise(name) in _HIDDEN_COLUMNS]:
        raise InputError(f"the hidden tests in {hidden[0]!r} cannot be an input. Put visible ones in {EXAMPLES!r}")
    record, stub = by_plain_name(cells.record), find_stub(cells.inputs)
    columns = [name for name in TEST_COLUMNS if name in record]
    if needs_tests and not columns:
        raise InputError("a code task needs a column named 'tests', with asserts")
    tests, examples = as_source(record[columns[0]]) if columns else "", as_source(record.get(EXAMPLES))
    if needs_tests and not tests:
        return None
    suite = None
    if tests:
        setup = "\n".join(as_source(record.get(name)) for name in _SETUP_COLUMNS).strip()
        entry_point = as_source(record.get("entry_point"))
        suite = suites.suite_of(f"{setup}\n{tests}", stub, entry_point, _seconds(as_source(record.get("time_limit"))))
        suites.check_can_fail(suite)
        examples = examples or ("" if stub else suites.shown_example(setup, tests, suite))
    solution = "" if any(normalise(name) in TEST_COLUMNS for name in cells.answers) else str(cells.answer or "")
    if solution and stub:
        untrimmed = cells.record.get(next(iter(cells.answers)), solution)
        solution = stub.completed(str(untrimmed).rstrip())
    inputs = {name: value for name, value in cells.inputs.items() if normalise(name) != EXAMPLES}
    return Example({**inputs, EXAMPLES: examples}, solution.replace("\r\n", "\n").strip(), suite and asdict(suite))


def _seconds(text: str) -> int:
    with suppress(ValueError):
        if 0 < (seconds := float(text or suites.SECONDS)) <= suites.MOST_SECONDS:
            return math.ceil(seconds)
    raise InputError(f"time_limit must be a number of seconds, over 0 and at most {suites.MOST_SECONDS}")
