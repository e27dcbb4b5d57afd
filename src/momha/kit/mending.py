"""Mending a query that SQLite refused for a name, in plain code."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from rapidfuzz.distance import OSA

from momha.kit.schemas import NAME, Table, Values, read_tables

Run = Callable[[str], Mapping[str, Any]]

_ERROR = re.compile(r"(no such table|no such column|ambiguous column name): (?:(\w+)\.)?(\w+)$")
_KEYWORDS = "WHERE|GROUP|ORDER|LIMIT|HAVING|JOIN|INNER|LEFT|RIGHT|FULL|CROSS|NATURAL|ON|USING|UNION|INTERSECT|EXCEPT"
_SOURCE = re.compile(rf"\b(?:FROM|JOIN)\s+({NAME})(?:\s+(?:AS\s+)?(?!(?:{_KEYWORDS})\b)(\w+))?", re.IGNORECASE)
_TEXT = r"'(?:[^']|'')*'" + r'|"[^"]*"'
_SHORTEST_MISSPELLED = 4
_MOST_MENDS = 5


def mend_sql(sql: str, schema: str, values: Values | None, run: Run) -> str:
    """Mends a query that SQLite refuses for a name, where only one thing can be meant. A query that runs is kept.

    It corrects a slip in a name, names a column's table, and joins a missing table. `run` calls the tool `query`, and
    `values` is not used. If the result does not run either, the query is returned as it was.
    """
    tables, mended = {table.name.lower(): table for table in read_tables(schema)}, sql
    for _ in range(_MOST_MENDS + 1):
        if not (error := run(mended)["error"]):
            return mended
        found = _ERROR.search(error)
        if not found or (changed := _mend(mended, tables, *found.groups())) == mended:
            break
        mended = changed
    return sql


def _sources(sql: str, tables: dict[str, Table]) -> list[tuple[re.Match[str], Table]]:
    return [(found, tables[found[1].lower()]) for found in _SOURCE.finditer(sql) if found[1].lower() in tables]


def _mend(sql: str, tables: dict[str, Table], fault: str, owner: str | None, name: str) -> str:
    if fault == "no such table":
        meant = _respelled(name, (table.name for table in tables.values()))
        return _replace(sql, rf"(?<=FROM\s){name}|(?<=JOIN\s){name}|{name}(?=\.)", meant) if meant else sql
    used = {found[2] or found[1]: table for found, table in _sources(sql, tables)}
    absent = [table for table in tables.values() if table not in used.values() and _has(table, name)]
    if named := [table for table in absent if table.name.lower() == (owner or "").lower()]:
        return _joined(sql, tables, named) or sql
    written = rf"{owner}\.{name}" if owner else rf"(?<!\bAS\s){name}(?!\s*[.(])"
    if holders := [alias for alias, table in used.items() if _has(table, name)]:
        is_one = len(holders) == 1 or (not owner and _are_equated(sql, holders, name))
        return _replace(sql, written, f"{holders[0]}.{name}") if is_one else sql
    if absent:
        return _joined(sql, tables, absent) or sql
    meant = _respelled(name, (column for table in used.values() for column in table.columns))
    return _replace(sql, written, f"{owner}.{meant}" if owner else meant) if meant else sql


def _are_equated(sql: str, aliases: list[str], column: str) -> bool:
    """Whether the column has one value in both tables, as an inner join on it ensures."""
    one, other = (re.escape(f"{alias}.{column}") for alias in aliases[:2])
    is_joined = re.search(rf"\bON\s+(?:{one}\s*=\s*{other}|{other}\s*=\s*{one})\b(?!\s+OR\b)", sql, re.IGNORECASE)
    return len(aliases) == 2 and bool(is_joined) and not re.search(r"\b(?:LEFT|RIGHT|FULL)\b", sql, re.IGNORECASE)


def _joined(sql: str, tables: dict[str, Table], wanted: list[Table]) -> str | None:
    """If just one foreign key leads to a wanted table, and from the table after a FROM: others have their own ON."""
    ways = [
        (found, other, on)
        for found, table in _sources(sql, tables)
        for other in wanted
        for on in _links(found[2] or found[1], table, other)
    ]
    if len(ways) != 1:
        return None
    ((found, other, on),) = ways
    return f"{sql[: found.end()]} JOIN {other.name} ON {on}{sql[found.end() :]}" if found[0][0] in "Ff" else None


def _has(table: Table, column: str) -> bool:
    return column.lower() in map(str.lower, table.columns)


def _links(alias: str, table: Table, other: Table) -> Iterator[str]:
    for (one, start), (two, end) in (((alias, table), (other.name, other)), ((other.name, other), (alias, table))):
        for own, target, theirs in start.links:
            if target.lower() == end.name.lower():
                yield " AND ".join(f"{one}.{a} = {two}.{b}" for a, b in zip(own, theirs or end.key, strict=False))


def _respelled(name: str, known: Iterable[str]) -> str | None:
    """The only known name that differs by underscores and one slip of a letter. `min_price` is no `max_price`."""

    def is_slip(other: str) -> bool:
        first, second = (re.sub(r'[\s_"]', "", each.lower()) for each in (name, other))
        if re.findall(r"\d+", first) != re.findall(r"\d+", second):
            return False
        # A short word is as likely another word: `x_pos`, `lat`.
        apart = set(name.lower().split("_")) ^ set(other.lower().split("_"))
        return first == second or (
            OSA.distance(first, second) == 1 and min(map(len, apart), default=0) >= _SHORTEST_MISSPELLED
        )

    close = {other.lower(): other for other in known if is_slip(other)}
    return close.popitem()[1] if len(close) == 1 else None


def _replace(sql: str, pattern: str, new: str) -> str:
    """Outside quotes, and only whole names."""
    whole = re.compile(rf"({_TEXT})|(?<![\w.])(?:{pattern})(?!\w)", re.IGNORECASE)
    return whole.sub(lambda found: found[1] or new, sql)
