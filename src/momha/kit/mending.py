"""Mending a query that SQLite refused for a name, in plain code."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from rapidfuzz import fuzz

from momha.kit.schemas import NAME, Table, Values, as_literal, read_tables

Run = Callable[[str], Mapping[str, Any]]

_ERROR = re.compile(r"(no such table|no such column|ambiguous column name): (?:(\w+)\.)?(\w+)$")
_KEYWORDS = "WHERE|GROUP|ORDER|LIMIT|HAVING|JOIN|INNER|LEFT|RIGHT|FULL|CROSS|NATURAL|ON|USING|UNION|INTERSECT|EXCEPT"
_SOURCE = re.compile(rf"\b(?:FROM|JOIN)\s+({NAME})(?:\s+(?:AS\s+)?(?!(?:{_KEYWORDS})\b)(\w+))?", re.IGNORECASE)
_TEXT = r"'(?:[^']|'')*'" + r'|"[^"]*"'
_COMPARISON = re.compile(rf"(?P<name>\b(?:\w+\.)?(?P<column>\w+))(?P<sign>\s*(?:=|!=|<>)\s*)(?P<text>{_TEXT})|{_TEXT}")
_SHORTEST_PLACED = 5  # With its quotes. Many columns hold 'F' or 'no' by chance.
_LEAST_LIKENESS = 65
_MOST_MENDS = 5


def mend_sql(sql: str, schema: str, values: Values, run: Run) -> str:
    """Corrects wrong and ambiguous names, joins a missing table, and looks for a value in the column that holds it.

    `values` is what the tool of that name gave, and `run` calls the tool `query`. Only a result that runs is returned.
    """
    tables = {table.name.lower(): table for table in read_tables(schema)}
    for mended in dict.fromkeys([_with_values_placed(sql, tables, values, run), sql]):
        for _ in range(_MOST_MENDS + 1):
            if not (error := run(mended)["error"]):
                return mended
            found = _ERROR.search(error)
            if not found or (changed := _mend(mended, tables, *found.groups())) == mended:
                break
            mended = changed
    return sql


def _with_values_placed(sql: str, tables: dict[str, Table], values: Values, run: Run) -> str:
    aliases = {table.name: found[2] or found[1] for found, table in _sources(sql, tables)}

    def is_there(column: str, text: str) -> bool:
        having = (table.name for table in tables.values() if _has(table, column))
        return any(run(f"SELECT 1 FROM {table} WHERE {column} = {text} LIMIT 1")["rows"] for table in having)

    def placed(test: re.Match[str]) -> str:
        holders = [
            (table, column, value)
            for table, columns in (values.items() if test["column"] else ())
            for column, held in columns.items()
            for value in held
            if isinstance(value, str) and value.lower() == test["text"][1:-1].lower()
        ]
        if not holders or is_there(test["column"], test["text"]):
            return test[0]
        if own := [value for _, column, value in holders if column.lower() == test["column"].lower()]:
            return f"{test['name']}{test['sign']}{as_literal(own[0])}"
        if len(test["text"]) < _SHORTEST_PLACED:
            return test[0]
        table, column, value = min(holders, key=lambda holder: holder[0] not in aliases)
        return f"{aliases.get(table, table)}.{column}{test['sign']}{as_literal(value)}"

    return _COMPARISON.sub(placed, sql)


def _sources(sql: str, tables: dict[str, Table]) -> list[tuple[re.Match[str], Table]]:
    return [(found, tables[found[1].lower()]) for found in _SOURCE.finditer(sql) if found[1].lower() in tables]


def _mend(sql: str, tables: dict[str, Table], fault: str, owner: str | None, name: str) -> str:
    if fault == "no such table":
        meant = _closest(name, (table.name for table in tables.values()))
        return _replace(sql, rf"(?<=FROM\s){name}|(?<=JOIN\s){name}|{name}(?=\.)", meant) if meant else sql
    used = {found[2] or found[1]: table for found, table in _sources(sql, tables)}
    absent = [table for table in tables.values() if table not in used.values() and _has(table, name)]
    if joined := _joined(sql, tables, [table for table in absent if table.name.lower() == (owner or "").lower()]):
        return joined
    written = rf"{owner}\.{name}" if owner else rf"(?<!\bAS\s){name}(?!\s*[.(])"
    if holder := next((alias for alias, table in used.items() if _has(table, name)), None):
        return _replace(sql, written, f"{holder}.{name}")
    if joined := _joined(sql, tables, absent):
        return joined
    meant = _closest(name, (column for table in used.values() for column in table.columns))
    return _replace(sql, written, f"{owner}.{meant}" if owner else meant) if meant else sql


def _joined(sql: str, tables: dict[str, Table], wanted: list[Table]) -> str | None:
    """Only to the table after a FROM: one after a JOIN is followed by its own ON."""
    for found, table in _sources(sql, tables):
        for other in wanted:
            if found[0][:4].upper() == "FROM" and (on := _link(found[2] or found[1], table, other)):
                return f"{sql[: found.end()]} JOIN {other.name} ON {on}{sql[found.end() :]}"
    return None


def _has(table: Table, column: str) -> bool:
    return column.lower() in map(str.lower, table.columns)


def _link(alias: str, table: Table, other: Table) -> str | None:
    for (one, start), (two, end) in (((alias, table), (other.name, other)), ((other.name, other), (alias, table))):
        for own, target, theirs in start.links:
            if target.lower() == end.name.lower():
                return " AND ".join(f"{one}.{a} = {two}.{b}" for a, b in zip(own, theirs or end.key, strict=False))
    return None


def _closest(name: str, known: Iterable[str]) -> str | None:
    """By spelling; or the end of a longer name, as `id` is of `student_id`."""

    def likeness(other: str) -> float:
        short, long = sorted((name.lower(), other.lower()), key=len)
        return max(fuzz.ratio(short, long), _LEAST_LIKENESS * long.endswith(f"_{short}"))

    best = max(known, key=likeness, default=None)
    return best if best and likeness(best) >= _LEAST_LIKENESS else None


def _replace(sql: str, pattern: str, new: str) -> str:
    """Outside quotes, and only whole names."""
    whole = re.compile(rf"({_TEXT})|(?<![\w.])(?:{pattern})(?!\w)", re.IGNORECASE)
    return whole.sub(lambda found: found[1] or new, sql)
