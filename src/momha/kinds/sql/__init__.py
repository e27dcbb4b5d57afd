"""Text to SQL: a query is right if it gives the reference's result on the example's SQLite database."""

import asyncio
import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal

from momha.base.extras import require_extra
from momha.data.columns import clean_cell
from momha.data.files import Record
from momha.data.task import Row, Task, TaskInfo, ToolInfo
from momha.errors import HarnessError, InputError, StoppedError
from momha.kinds.base import Cells, Example, Grade, GradingContext, Kind
from momha.kinds.recipes import BYTES_A_TOKEN, Evidence, Move, Recipe, general_moves
from momha.kinds.sql import databases
from momha.kinds.sql.databases import run_query
from momha.kit import compact_schema, normalise, prune_schema

_TOOL_ROWS, _TOOL_CELLS, _TOOL_SECONDS = 20, 400, 10
_QUERY = re.compile(r"\s*select\b.*\bfrom\b", re.IGNORECASE | re.DOTALL)
# Slow queries must not use up the event loop's own threads. Each of these has one worker process at most.
_THREADS = ThreadPoolExecutor(4, "sql")
HARNESSES: dict[str, dict[str, Any]] = {
    "annotated-schema": {"annotate": True},
    "pruned-schema": {"prune": True},
    "conditional-verification": {"annotate": True, "verify": "complex"},
    "compact-schema": {"compact": True},
    "mend-names": {"mend": True},
    "run-and-repair": {"repair": True},
}


class SqlRecipe(Recipe):
    """The choices in a SQL harness."""

    annotate: bool = False  # Values beside each column.
    prune: bool = False
    compact: bool = False  # A line for each table, and a short instruction.
    mend: bool = False  # Wrong names, in plain code.
    plan: bool = False
    repair: bool = False  # A second call when the query fails.
    verify: Literal["never", "complex", "always"] = "never"


class Sql(Kind):
    """Queries run read-only, each in a worker process."""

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
    paths = ("databases",)
    resource_suffixes = databases.SUFFIXES
    derived_inputs = ("schema",)
    recipe = SqlRecipe
    harnesses = HARNESSES

    def recognises(self, task: Task, records: list[Record], target: str | None) -> bool:
        """Take a task with databases, or a table of queries that name theirs."""
        if task.databases is not None:
            return True
        # Such a file is told that it lacks its databases, and not that it has too many labels.
        return not task.scorer and all(
            databases.name_column(record) and _QUERY.match(str(record.get("query"))) for record in records
        )

    def answer_columns(self, task: Task, columns: list[str]) -> list[str]:
        """Return the column of queries. Beside `sql`, `query` is the question, unless a `question` is there too."""
        taken = [normalise(name) for name in task.inputs or ()]
        free = {normalise(name): name for name in columns if normalise(name) not in taken}
        usual = ["gold_sql", "sql_query", "sql", "target", "answer", "gold", "expected", "output"]
        usual.insert(0 if "question" in (*free, *taken) else len(usual), "query")
        return [free[name] for name in usual if name in free][:1]

    def read(self, cells: Cells, task: Task) -> Example | None:
        """Add the database's schema to the inputs, and check that the answer's query runs."""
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
        """Note where the databases are, and which input names one."""
        if not task.scorer:
            require_extra("sql", "Scoring SQL")
        details = {"database_input": databases.name_column(info.inputs)}
        return info.model_copy(update={"details": details, "resources": {"databases": str(_root(task))}})

    def complete(self, inputs: dict[str, Any], info: TaskInfo) -> dict[str, Any]:
        """Add the database's schema to the inputs."""
        column = info.details["database_input"]
        database = databases.locate(Path(info.resources["databases"]), clean_cell(inputs.get(column)))
        named = {column: database.stem} if column else {}
        return {**named, **inputs, "schema": inputs.get("schema") or databases.schema_of(database)}

    async def grade(self, prediction: Any, row: Row, context: GradingContext) -> Grade:
        """Compare the results of the two queries."""
        require_extra("sql", "Scoring SQL")  # A run may be resumed where it was not prepared.
        from momha.kinds.sql.scoring import score  # Only this needs sqlglot.

        database = _known_database(context.info, row.inputs)
        return await asyncio.wrap_future(_THREADS.submit(score, database, prediction, row.target))

    async def use_tool(
        self, name: str, arguments: dict[str, Any], inputs: dict[str, Any], context: GradingContext
    ) -> Any:
        """Run a query, or sample each column's values."""
        if inputs and arguments.get("database") is None:
            database = _known_database(context.info, inputs)
        else:
            try:
                database = databases.locate(Path(context.info.resources["databases"]), arguments.get("database"))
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
        """Ask for one query in a block."""
        return (
            f"{info.description} Write one SQLite query that answers the question. Use only the tables and columns "
            "of the schema, and select only the columns that are asked for. Reply with the query in a ```sql block."
        ).strip()

    def moves(self, recipe: SqlRecipe, seen: Evidence) -> Iterator[Move]:
        """Yield its own moves, and then the general ones."""
        yield from _sql_moves(recipe, seen)
        yield from general_moves(recipe, seen)


def _root(task: Task) -> Path:
    if task.databases is None:
        raise InputError("a task of the kind sql needs --databases: a SQLite file, or a folder of them")
    return Path(os.path.abspath(task.databases))


def _database(root: Path, inputs: dict[str, Any]) -> Path:
    return databases.locate(root, inputs.get(databases.name_column(inputs) or ""))


def _known_database(info: TaskInfo, inputs: dict[str, Any]) -> Path:
    """Return an example's database. It was there when the example was read, so its loss is no harness's fault."""
    try:
        return _database(Path(info.resources["databases"]), inputs)
    except InputError as error:
        raise StoppedError(str(error)) from None


def _sql_moves(recipe: SqlRecipe, seen: Evidence) -> Iterator[Move]:
    count, failed = max(len(seen.rows), 1), seen.errors("sql-error", "no-query", "not-read-only", "query-timeout")
    empty, wrong = seen.errors("no-rows"), seen.errors("wrong-rows", "wrong-columns", "wrong-order")
    schema = _schema_tokens(recipe, seen)
    if not recipe.mend:
        why = f"{failed} queries did not run. Mend their names and joins in plain code."
        yield Move("mend-names", recipe.but(mend=True), why, 0.3 * failed)
    if not recipe.compact and ((saved := schema - _schema_tokens(recipe.but(compact=True), seen)) > 0 or not seen.rows):
        why = f"Types and keys take about {saved:.0f} of {seen.tokens:.0f} tokens. Give each table one line."
        fixes = seen.errors("context", "tokens") + 0.05 * seen.errors()
        yield Move("compact-schema", recipe.but(compact=True), why, fixes, -saved)
    if not recipe.repair:
        why = f"{failed} queries did not run. Run each, and on an error show it and ask again."
        yield Move("run-and-repair", recipe.but(repair=True), why, 0.4 * failed, seen.tokens * failed / count)
    if not recipe.annotate:
        why = f"{empty} queries found nothing and {wrong} the wrong thing. Show values that each column holds."
        more = _schema_tokens(recipe.but(compact=False), seen)
        fixes = 0.5 * empty + 0.15 * wrong
        yield Move("annotated-schema", recipe.but(annotate=True), why, fixes, more)
    if not recipe.prune and ((saved := schema - _schema_tokens(recipe.but(prune=True), seen)) > 0 or not seen.rows):
        why = f"Tables that the question does not touch take about {saved:.0f} tokens. Leave them out."
        fixes = seen.errors("context", "tokens") + 0.1 * failed - 0.02 * len(seen.rows)
        yield Move("pruned-schema", recipe.but(prune=True), why, fixes, -saved)
    if recipe.verify == "never":
        why = f"{wrong} queries gave the wrong result. Show a complex query its result, and ask for a check."
        yield Move("verify-complex", recipe.but(verify="complex"), why, 0.15 * wrong, seen.tokens / 2)
    elif recipe.verify == "complex":
        unchecked = seen.errors(where=lambda row: not row.notes.get("verified") and row.fault != "no-rows")
        why = f"{unchecked} wrong queries were too simple to be checked. Check every one."
        yield Move("verify-always", recipe.but(verify="always"), why, 0.1 * unchecked, seen.tokens / 3)
    if not recipe.plan:
        why = f"{wrong} queries gave the wrong result. Ask for the tables, joins and conditions first."
        yield Move("plan-first", recipe.but(plan=True), why, 0.12 * wrong, 100)


def _schema_tokens(recipe: SqlRecipe, seen: Evidence) -> float:
    def shown(inputs: dict[str, Any]) -> str:
        schema = prune_schema(str(inputs["schema"]), _question(inputs)) if recipe.prune else str(inputs["schema"])
        return compact_schema(schema) if recipe.compact else schema

    return sum(len(shown(row.inputs)) for row in seen.rows) / max(len(seen.rows), 1) / BYTES_A_TOKEN


def _question(inputs: dict[str, Any]) -> str:
    return " ".join(str(value) for name, value in inputs.items() if name != "schema")


KIND = Sql()
