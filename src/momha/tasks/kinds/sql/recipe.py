"""The choices in a SQL harness, and the moves between them. Each factor is a prior, as in the general moves."""

from collections.abc import Iterator
from typing import Any, Literal

from momha.kit import compact_schema, prune_schema
from momha.tasks.kinds.recipes import BYTES_A_TOKEN, Move, Recipe, Seen


class SqlRecipe(Recipe):
    annotate: bool = False  # Values beside each column.
    prune: bool = False
    compact: bool = False  # A line for each table, and a short instruction.
    mend: bool = False  # Wrong names, in plain code.
    plan: bool = False
    repair: bool = False  # A second call when the query fails.
    verify: Literal["never", "complex", "always"] = "never"


HARNESSES: dict[str, dict[str, Any]] = {
    "annotated-schema": {"annotate": True},
    "pruned-schema": {"prune": True},
    "conditional-verification": {"annotate": True, "verify": "complex"},
    "compact-schema": {"compact": True},
    "mend-names": {"mend": True},
    "run-and-repair": {"repair": True},
}


def sql_moves(recipe: SqlRecipe, seen: Seen) -> Iterator[Move[SqlRecipe]]:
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


def _schema_tokens(recipe: SqlRecipe, seen: Seen) -> float:
    def shown(inputs: dict[str, Any]) -> str:
        schema = prune_schema(str(inputs["schema"]), _question(inputs)) if recipe.prune else str(inputs["schema"])
        return compact_schema(schema) if recipe.compact else schema

    return sum(len(shown(row.inputs)) for row in seen.rows) / max(len(seen.rows), 1) / BYTES_A_TOKEN


def _question(inputs: dict[str, Any]) -> str:
    return " ".join(str(value) for name, value in inputs.items() if name != "schema")
