"""Text to SQL: a query is right if it gives the reference's result on the example's SQLite database."""

import asyncio
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from momha.base.errors import HarnessError, InputError, StoppedError
from momha.kit import normalise
from momha.tasks.files import Record
from momha.tasks.kinds.kind import Bench, Cells, Example, Grade, Kind
from momha.tasks.kinds.sql import databases
from momha.tasks.kinds.sql.recipe import HARNESSES, SqlRecipe, sql_moves
from momha.tasks.kinds.sql.running import run_query
from momha.tasks.rows import clean_cell
from momha.tasks.task import Row, Task, TaskInfo, ToolInfo

_TOOL_ROWS, _TOOL_CELLS, _TOOL_SECONDS = 20, 400, 10
_QUERY = re.compile(r"\s*select\b.*\bfrom\b", re.IGNORECASE | re.DOTALL)
# Slow queries must not use up the event loop's own threads. Each of these has one worker process at most.
_THREADS = ThreadPoolExecutor(4, "sql")


class Sql(Kind):
    guard = "strict"
    extractive = False
    own_columns = (*databases.NAME_COLUMNS, "schema", "sql", "query_toks", "query_toks_no_value", "question_toks")
    tools = (
        ToolInfo(
            name="query",
            signature="(sql, database=None)",
            description=f"Runs one read-only query on the example's database. Returns `columns`, up to {_TOOL_ROWS} "
            "`rows`, `more` (whether there are more) and `error` (None if it ran). In learn, name the `database`.",
        ),
        ToolInfo(
            name="values",
            signature="(question='', database=None)",
            description="A few values of each column, as {table: {column: [values]}}, for annotate_schema. "
            "Those that the question mentions come first.",
        ),
    )
    sent_once = ("schema",)
    recipe = SqlRecipe
    harnesses = HARNESSES
    moves = staticmethod(sql_moves)

    def recognises(self, task: Task, records: list[Record], target: str | None) -> bool:
        if task.databases is not None:
            return True
        # Such a file is told that it lacks its databases, and not that it has too many labels.
        return not task.scorer and all(
            databases.name_column(record) and _QUERY.match(str(record.get("query"))) for record in records
        )

    def answer_columns(self, task: Task, columns: list[str]) -> list[str]:
        """Beside `sql`, `query` is the question, unless a column of that name is there too."""
        taken = [normalise(name) for name in task.inputs or ()]
        free = {normalise(name): name for name in columns if normalise(name) not in taken}
        usual = ["gold_sql", "sql_query", "sql", "target", "answer", "gold", "expected", "output"]
        usual.insert(0 if "question" in (*free, *taken) else len(usual), "query")
        return [free[name] for name in usual if name in free][:1]

    def read(self, cells: Cells, task: Task) -> Example | None:
        root, inputs = _root(task), dict(cells.inputs)
        if not any(value != "" for name, value in inputs.items() if name != databases.name_column(inputs)):
            return None
        column = databases.name_column(inputs) or databases.name_column(cells.record)
        if column and root.is_dir():
            inputs.setdefault(column, clean_cell(cells.record[column]))
        example = super().read(Cells(inputs, cells.answers, cells.record), task)
        if example is None:
            return None
        database = _database(root, inputs)
        schema = inputs.get("schema") or databases.schema_of(database)
        if not task.scorer:
            if not isinstance(example.target, str):
                raise InputError("the answer must be a query, as text")
            databases.check_reference(database, example.target)
        return Example({**inputs, "schema": str(schema)}, example.target)

    def describe(self, info: TaskInfo, task: Task, visible: list[Row]) -> TaskInfo:
        details = {"database_input": databases.name_column(info.inputs)}
        return info.model_copy(update={"details": details, "resources": {"databases": str(_root(task))}})

    def complete(self, inputs: dict[str, Any], info: TaskInfo) -> dict[str, Any]:
        column = info.details["database_input"]
        database = databases.locate(Path(info.resources["databases"]), clean_cell(inputs.get(column)))
        named = {column: database.stem} if column else {}
        return {**named, **inputs, "schema": inputs.get("schema") or databases.schema_of(database)}

    async def grade(self, prediction: Any, row: Row, bench: Bench) -> Grade:
        from momha.tasks.kinds.sql.scoring import score  # sqlglot is slow to import.

        database = _known_database(bench.info, row.inputs)
        return await asyncio.wrap_future(_THREADS.submit(score, database, prediction, row.target))

    async def use_tool(self, name: str, arguments: dict[str, Any], inputs: dict[str, Any], bench: Bench) -> Any:
        if inputs and arguments.get("database") is None:
            database = _known_database(bench.info, inputs)
        else:
            try:
                database = databases.locate(Path(bench.info.resources["databases"]), arguments.get("database"))
            except InputError:
                raise HarnessError("tool", "`database` must be the name of one of the task's databases") from None
        if name == "values":
            question = str(arguments.get("question", ""))
            return await asyncio.wrap_future(_THREADS.submit(databases.sample_values, database, question))
        job = _THREADS.submit(run_query, database, arguments["sql"], _TOOL_ROWS, _TOOL_SECONDS)
        result = await asyncio.wrap_future(job)
        shown = result.rows[: max(_TOOL_CELLS // max(len(result.columns), 1), 1)]
        return {
            "columns": list(map(databases.printable, result.columns)),
            "rows": [list(map(databases.printable, row)) for row in shown],
            "more": result.more or len(shown) < len(result.rows),
            "error": result.error,
        }

    def instruction(self, info: TaskInfo) -> str:
        return (
            f"{info.description} Write one SQLite query that answers the question. Use only the tables and columns "
            "of the schema, and select only the columns that are asked for. Reply with the query in a ```sql block."
        ).strip()


def _root(task: Task) -> Path:
    if task.databases is None:
        raise InputError("a task of the kind sql needs --databases: a SQLite file, or a folder of them")
    return Path(os.path.abspath(task.databases))


def _database(root: Path, inputs: dict[str, Any]) -> Path:
    return databases.locate(root, inputs.get(databases.name_column(inputs) or ""))


def _known_database(info: TaskInfo, inputs: dict[str, Any]) -> Path:
    """It was there when the example was read, so its loss is no harness's fault."""
    try:
        return _database(Path(info.resources["databases"]), inputs)
    except InputError as error:
        raise StoppedError(str(error)) from None


KIND = Sql()
