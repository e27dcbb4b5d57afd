"""For harnesses that write SQL: the query in a reply, a shorter or more telling schema, and mending a wrong name."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rapidfuzz.distance import OSA

from momha.kit.parsing import strip_reasoning
from momha.kit.text import words

NAME = r'"(?:[^"]|"")*"|\w+'
_TABLE = re.compile(rf"CREATE (?:TABLE|VIEW) ({NAME})")
_COLUMN = re.compile(rf"  ({NAME})")
_LINK = re.compile(rf"REFERENCES ({NAME})")
_BLOCK = re.compile(r"```(?:(?:sqlite3?|sql)\b|[\w-]*[ \t]*\n)?(.*?)(```|\Z)", re.DOTALL | re.IGNORECASE)
_OPENING = r"(?:SELECT\b|WITH\s+(?:RECURSIVE\s+)?\S+\s*(?:\([^()]*\)\s*)?AS\b)"
# "Select" also starts English sentences, so capitals go first.
_STARTS = (re.compile(rf"\A\s*(?i:{_OPENING})|\b{_OPENING}"), re.compile(rf"\b{_OPENING}", re.IGNORECASE))
_PIECE = re.compile(r"""'[^']*'|"[^"]*"|`[^`\n]*`|--[^\n]*|/\*.*?(?:\*/|\Z)|(;|`)""", re.DOTALL)
_PROSE = re.compile(r"(?<!\s)[^\S\n]*+\n\s*\n(?=(?:This|The|Here|It|Note|Explanation)\b)")
_FILLER = frozenset({"a", "an", "and", "by", "for", "id", "in", "is", "of", "on", "or", "the", "to"})
Values = Mapping[str, Mapping[str, Sequence[Any]]]  # By table and column.
_WHOLE_TABLE = re.compile(rf"CREATE (?:TABLE|VIEW) ({NAME}) \($")
_KEY = re.compile(r"  PRIMARY KEY \((.*)\)")
_WHOLE_LINK = re.compile(rf"  FOREIGN KEY \((.*)\) REFERENCES ({NAME})(?:\((.*)\))?")
_WHOLE_COLUMN = re.compile(rf"  ({NAME}).*?(?: -- (e\.g\. .*))?$")
Run = Callable[[str], Mapping[str, Any]]
_ERROR = re.compile(r"(no such table|no such column|ambiguous column name): (?:(\w+)\.)?(\w+)$")
_KEYWORDS = "WHERE|GROUP|ORDER|LIMIT|HAVING|JOIN|INNER|LEFT|RIGHT|FULL|CROSS|NATURAL|ON|USING|UNION|INTERSECT|EXCEPT"
_SOURCE = re.compile(rf"\b(?:FROM|JOIN)\s+({NAME})(?:\s+(?:AS\s+)?(?!(?:{_KEYWORDS})\b)(\w+))?", re.IGNORECASE)
_TEXT = r"'(?:[^']|'')*'" + r'|"[^"]*"'
_SHORTEST_MISSPELLED = 4
_MOST_MENDS = 5


def extract_sql(reply: str, truncated: bool = False) -> str:
    """Return the query in a reply, without fences or chatter; "" if there is none, or if it may have been cut off."""
    reply = strip_reasoning(reply).strip()
    if blocks := fenced_queries(reply):
        block = blocks[-1]
        text, closed, opens = block[1], bool(block[2]), block.start() == 0
    elif start := _STARTS[0].search(reply) or _STARTS[1].search(reply):
        text, closed, opens = _PROSE.split(reply[start.start() :])[0], False, start.start() == 0
        text = text.partition("`")[0] if reply[: start.start()].endswith("`") else text
    else:
        return ""
    end = next((piece.start() for piece in _PIECE.finditer(text) if piece[1]), None)
    # In a reply that was cut off, a query that follows other text may be only a draft.
    if truncated and not (opens and (closed or end is not None)):
        return ""
    return text[:end].strip()


def fenced_queries(reply: str) -> list[re.Match[str]]:
    """Return the queries in code fences."""
    return [block for block in _BLOCK.finditer(reply) if _STARTS[1].search(block[1])]


def annotate_schema(schema: str, values: Values) -> str:
    """Return the schema with what the `values` tool gave as a comment beside each column."""
    lines = []
    of_table: Mapping[str, Sequence[Any]] = {}
    for line in schema.split("\n"):
        if table := _TABLE.match(line):
            of_table = values.get(table[1], {})
        column = _COLUMN.match(line)
        shown = of_table.get(column[1], ()) if column else ()
        lines.append(f"{line} -- e.g. {', '.join(map(as_literal, shown))}" if shown else line)
    return "\n".join(lines)


def prune_schema(schema: str, question: str) -> str:
    """Return the tables that share words with the question, and those needed to join them; all if none does."""
    statements = re.split(r"\n(?=CREATE )", schema)
    tables = {found[1].lower(): text for text in statements if (found := _TABLE.match(text))}
    if len(tables) < len(statements):
        return schema
    asked, contents = _stems(question), {name: _contents(text) for name, text in tables.items()}
    holders = Counter(stem for stems in contents.values() for stem in stems)
    telling = {stem for stem in asked if holders[stem] <= max(len(tables) // 2, 1)}
    matched = {name for name in tables if _stems(name) & asked or contents[name] & telling}
    links = {name: {other.lower() for other in _LINK.findall(text)} & tables.keys() for name, text in tables.items()}
    kept = matched.union(*(links[name] for name in matched))
    kept |= {name for name in tables if len(links[name] & kept) > 1}
    return "\n".join(text for name, text in tables.items() if name in kept) or schema


@dataclass
class Table:
    """A table of a schema as momha writes it. Names are as a query must write them."""

    name: str
    columns: dict[str, str] = field(default_factory=dict)  # Each with its annotation.
    key: list[str] = field(default_factory=list)
    links: list[tuple[list[str], str, list[str]]] = field(default_factory=list)  # Own columns, a table, its columns.


def read_tables(schema: str) -> list[Table]:
    """Return a schema's tables, or none if the text has another form."""
    tables: list[Table] = []
    for line in schema.split("\n"):
        if table := _WHOLE_TABLE.match(line):
            tables.append(Table(table[1]))
        elif tables and (key := _KEY.match(line)):
            tables[-1].key = re.findall(NAME, key[1])
        elif tables and (link := _WHOLE_LINK.match(line)):
            tables[-1].links.append((re.findall(NAME, link[1]), link[2], re.findall(NAME, link[3] or "")))
        elif tables and (column := _WHOLE_COLUMN.match(line)):
            tables[-1].columns[column[1]] = column[2] or ""
        elif line != ");":
            return []
    return tables


def compact_schema(schema: str) -> str:
    """Return a line for each table, without types, and with only those links that the names do not tell."""

    def line(table: Table) -> str:
        links = {own[0]: f"-> {other}" for own, other, theirs in table.links if own != theirs}
        columns = (" ".join(filter(None, [name, links.get(name), note])) for name, note in table.columns.items())
        return f"{table.name}({', '.join(columns)})"

    return "\n".join(map(line, read_tables(schema))) or schema


def as_literal(value: Any) -> str:
    """Return a value as SQL writes it."""
    return "'" + re.sub(r"\s", " ", value).replace("'", "''") + "'" if isinstance(value, str) else str(value)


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


def _contents(statement: str) -> set[str]:
    """Return the words of its columns' names and of their annotations."""
    lines = [line for line in statement.split("\n") if not line.startswith(("  PRIMARY KEY", "  FOREIGN KEY"))]
    return _stems(
        " ".join(f"{found[1]} {line.partition(' -- ')[2]}" for line in lines if (found := _COLUMN.match(line)))
    )


def _stems(text: str) -> set[str]:
    found = words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))
    return {re.sub(r"(?<=..)(ies|es|s|e|y)$", "", word)[:6] for word in set(found) - _FILLER if not word.isdigit()}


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
    """Return whether the column has one value in both tables, as an inner join on it ensures."""
    one, other = (re.escape(f"{alias}.{column}") for alias in aliases[:2])
    is_joined = re.search(rf"\bON\s+(?:{one}\s*=\s*{other}|{other}\s*=\s*{one})\b(?!\s+OR\b)", sql, re.IGNORECASE)
    return len(aliases) == 2 and bool(is_joined) and not re.search(r"\b(?:LEFT|RIGHT|FULL)\b", sql, re.IGNORECASE)


def _joined(sql: str, tables: dict[str, Table], wanted: list[Table]) -> str | None:
    """Return the query with a wanted table joined, if just one foreign key leads to it from the table after a FROM."""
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
    """Return the only known name that differs by underscores and one slip of a letter.

    `min_price` is no `max_price`.
    """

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
    """Replace whole names outside quotes."""
    whole = re.compile(rf"({_TEXT})|(?<![\w.])(?:{pattern})(?!\w)", re.IGNORECASE)
    return whole.sub(lambda found: found[1] or new, sql)
