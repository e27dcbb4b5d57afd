"""The tables of a schema as momha writes it, and a shorter way to tell a model about them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Values = Mapping[str, Mapping[str, Sequence[Any]]]  # By table and column.

NAME = r'"(?:[^"]|"")*"|\w+'
_TABLE = re.compile(rf"CREATE (?:TABLE|VIEW) ({NAME}) \($")
_KEY = re.compile(r"  PRIMARY KEY \((.*)\)")
_LINK = re.compile(rf"  FOREIGN KEY \((.*)\) REFERENCES ({NAME})(?:\((.*)\))?")
_COLUMN = re.compile(rf"  ({NAME}).*?(?: -- (e\.g\. .*))?$")


@dataclass
class Table:
    """Names are as a query must write them."""

    name: str
    columns: dict[str, str] = field(default_factory=dict)  # Each with its annotation.
    key: list[str] = field(default_factory=list)
    links: list[tuple[list[str], str, list[str]]] = field(default_factory=list)  # Own columns, a table, its columns.


def read_tables(schema: str) -> list[Table]:
    """None of them, if the text has another form."""
    tables: list[Table] = []
    for line in schema.split("\n"):
        if table := _TABLE.match(line):
            tables.append(Table(table[1]))
        elif tables and (key := _KEY.match(line)):
            tables[-1].key = re.findall(NAME, key[1])
        elif tables and (link := _LINK.match(line)):
            tables[-1].links.append((re.findall(NAME, link[1]), link[2], re.findall(NAME, link[3] or "")))
        elif tables and (column := _COLUMN.match(line)):
            tables[-1].columns[column[1]] = column[2] or ""
        elif line != ");":
            return []
    return tables


def compact_schema(schema: str) -> str:
    """A line for each table, without types, and with only those links that the names do not tell."""

    def line(table: Table) -> str:
        links = {own[0]: f"-> {other}" for own, other, theirs in table.links if own != theirs}
        columns = (" ".join(filter(None, [name, links.get(name), note])) for name, note in table.columns.items())
        return f"{table.name}({', '.join(columns)})"

    return "\n".join(map(line, read_tables(schema))) or schema


def as_literal(value: Any) -> str:
    return "'" + re.sub(r"\s", " ", value).replace("'", "''") + "'" if isinstance(value, str) else str(value)
