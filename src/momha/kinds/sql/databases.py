"""Finding an example's database, saying what is in it, and querying it read-only in a worker process."""

import atexit
import marshal
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

from momha.errors import InputError, StoppedError
from momha.kit import normalise

NAME_COLUMNS = ("db_id", "database", "db", "db_name", "database_name", "database_id")
SUFFIXES = (".sqlite", ".db", ".sqlite3")
_SAMPLED_ROWS, _KEPT_VALUES, _SHOWN_VALUES = 20_000, 2000, 3
_LONGEST_VALUE, _LONGEST_CELL = 60, 200
_RESERVED = re.compile(
    "add|all|alter|and|as|autoincrement|between|case|cast|check|collate|commit|constraint|create|cross|current_date|"
    "current_time|current_timestamp|default|deferrable|delete|distinct|drop|else|escape|except|exists|foreign|from|"
    "full|group|having|in|index|inner|insert|intersect|into|is|isnull|join|left|limit|natural|not|nothing|notnull|null|"
    "on|or|order|outer|primary|raise|references|returning|right|select|set|table|then|to|transaction|union|unique|"
    "update|using|values|when|where",
    re.IGNORECASE,
)
Rows = list[tuple[Any, ...]]
MOST_ROWS = 100_000
LONGEST_SECONDS = 30
_LONGEST_QUERY = 100_000
_TIMED_OUT = -signal.SIGPROF if hasattr(signal, "SIGPROF") else 124  # The worker's status.


def name_column(columns: Iterable[str]) -> str | None:
    """Return the column that names a row's database, if any."""
    spelled = {normalise(column).replace(" ", "_"): column for column in columns}
    return next((spelled[name] for name in NAME_COLUMNS if name in spelled), None)


def locate(root: Path, name: object) -> Path:
    """Return a database's file. `root` is the one database, or the folder in which `name` chooses one."""
    if os.path.isfile(root):
        return root
    if not os.path.isdir(root):
        raise InputError(f"There is no database file or folder {root}.")
    if name is None or name == "":
        raise InputError(f"{root} is a folder, so an input such as db_id or database must name one of its databases.")
    name = str(name)
    if name.startswith(".") or re.search(r"[/\\]", name):
        raise InputError(f"The database {name!r:.80} must be a plain name, not a path.")
    files = [name] if name.endswith(SUFFIXES) else [name + suffix for suffix in SUFFIXES]
    for path in (folder / file for folder in (root, root / name) for file in files):
        if os.path.isfile(path):
            return path
    raise InputError(f"{root} has no database {name!r:.80}, as NAME.sqlite, NAME.db or NAME/NAME.sqlite.")


def schema_of(database: Path) -> str:
    """Return a CREATE statement for each table and view, with one column a line."""
    try:
        return _schema(database, _version(database))
    except UnreadableError as error:
        raise InputError(str(error)) from None


def check_reference(database: Path, sql: str) -> None:
    """Refuse an answer whose query fails, or gives too much to compare."""
    try:
        _check_reference(database, _version(database), sql)
    except UnreadableError as error:
        raise InputError(str(error)) from None


def sample_values(database: Path, text: str) -> dict[str, dict[str, list[Any]]]:
    """Return a few values by table and column. Those that `text` mentions come first."""
    spoken = _spaced(text)

    def chosen(values: Mapping[Any, str]) -> list[Any]:
        mentioned = [value for value, words in values.items() if words.strip() and words in spoken]
        return list(dict.fromkeys([*sorted(mentioned, key=len, reverse=True), *values]))[:_SHOWN_VALUES]

    tables = _values(database, _version(database))
    return {table: {column: chosen(values) for column, values in each.items()} for table, each in tables.items()}


def printable(value: Any) -> Any:
    """Return a cell as short, valid JSON."""
    if isinstance(value, bytes):
        return f"<{len(value)} bytes>"
    if isinstance(value, str):
        text = value[:_LONGEST_CELL].encode(errors="replace").decode()
        return f"{text}..." if len(value) > _LONGEST_CELL else text
    return str(value) if value in (float("inf"), float("-inf")) else value


@dataclass(frozen=True)
class Result:
    """What a query gave, or why it failed."""

    columns: list[str] = field(default_factory=list)
    rows: Rows = field(default_factory=list)
    more: bool = False  # The rows stop short of the whole result.
    reads: set[tuple[str, str]] = field(default_factory=set)  # Table and column; the column is "" for `count(*)`.
    seconds: float = 0
    fault: str | None = None
    error: str | None = None


class UnreadableError(StoppedError):
    """A database cannot be read. It is the file's fault, not the query's."""


def run_query(database: Path, sql: object, most_rows: int = MOST_ROWS, seconds: float = LONGEST_SECONDS) -> Result:
    """Run one query within limits, and wait for it. A query's own failure is in the result."""
    if not isinstance(sql, str):
        return Result(fault="no-query", error="a query must be text")
    if len(sql) > _LONGEST_QUERY:
        return Result(fault="query-too-big", error=f"the query is over {_LONGEST_QUERY:,} characters")
    worker, result = _take_worker(), None
    try:
        result = worker.ask(f"{database.as_uri()}?mode=ro", sql, most_rows, seconds)
    finally:
        status = 0 if result else worker.end()
    if status == _TIMED_OUT:
        return Result(fault="query-timeout", error=f"the query took over {seconds:.0f} seconds")
    if not result:
        raise StoppedError(f"The process that runs queries ended with status {status}.")
    _idle.append(worker)
    if result.fault == "unreadable":
        raise UnreadableError(f"Cannot read the database {database}: {result.error}.")
    return result


def _version(database: Path) -> tuple[tuple[int, int], ...]:
    """Return what caches are keyed by. Recent changes may be in the write-ahead log alone."""
    states = []
    for path in (database, Path(f"{database}-wal")):
        try:
            state = path.stat()
        except OSError:
            continue
        if state.st_size:
            states.append((state.st_mtime_ns, state.st_size))
    return tuple(states)


@lru_cache(maxsize=4096)
def _check_reference(database: Path, version: object, sql: str) -> None:
    result = run_query(database, sql)
    if result.error or result.more:
        why = result.error or f"its result is over {MOST_ROWS:,} rows or 64 MB"
        raise InputError(f"the answer's query fails on {database.name}: {why}")


@lru_cache(maxsize=256)
def _schema(database: Path, version: object) -> str:
    statements = [_statement(database, *table) for table in _tables(database)]
    if not statements:
        raise InputError(f"The database {database} has no tables.")
    return "\n".join(statements).encode(errors="replace").decode()


@lru_cache(maxsize=32)
def _values(database: Path, version: object) -> dict[str, dict[str, dict[Any, str]]]:
    """Return each column's commonest values, and for text its words."""

    def commonest(table: str, column: str) -> dict[Any, str]:
        sql = (
            f"SELECT v FROM (SELECT {_quoted(column)} AS v FROM {_quoted(table)} LIMIT {_SAMPLED_ROWS}) WHERE "
            f"typeof(v) != 'blob' AND length(v) BETWEEN 1 AND {_LONGEST_VALUE} GROUP BY v ORDER BY count(*) DESC, v"
        )
        values = (printable(value) for (value,) in run_query(database, sql, _KEPT_VALUES).rows)
        return {value: _spaced(value) if isinstance(value, str) else "" for value in values}

    return {
        _written(table): {_written(column): commonest(table, column) for column, _, _ in columns}
        for form, table, columns in _tables(database)
        if form == "table"
    }


def _tables(database: Path) -> list[tuple[str, str, Rows]]:
    """Return each table's form, name and columns. One that cannot be opened, such as a broken view, is left out."""
    listed = run_query(
        database, "SELECT type, name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
    )
    tables = []
    for form, name in listed.rows:
        described = run_query(database, f"PRAGMA table_xinfo({_quoted(name)})").rows
        if columns := [(column, type_, key) for _, column, type_, _, _, key, hidden in described if hidden != 1]:
            tables.append((form, name, columns))
    return tables


def _statement(database: Path, form: str, table: str, columns: Rows) -> str:
    lines = [f"{_written(name)} {' '.join(type_.split())}".rstrip() for name, type_, _ in columns]
    if key := [name for name, _, place in sorted(columns, key=lambda column: column[2]) if place]:
        lines.append(f"PRIMARY KEY {_listed(key)}")
    links = run_query(database, f"PRAGMA foreign_key_list({_quoted(table)})").rows
    for (_, other), parts in groupby(links, key=lambda link: (link[0], link[2])):
        own, theirs = zip(*(part[3:5] for part in parts), strict=True)
        lines.append(f"FOREIGN KEY {_listed(own)} REFERENCES {_written(other)}{_listed(theirs) if all(theirs) else ''}")
    return f"CREATE {form.upper()} {_written(table)} (\n  " + ",\n  ".join(lines) + "\n);"


def _listed(names: Iterable[str]) -> str:
    return f"({', '.join(map(_written, names))})"


def _written(name: str) -> str:
    return name if re.fullmatch(r"[^\W\d]\w*", name) and not _RESERVED.fullmatch(name) else _quoted(name)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _spaced(text: str) -> str:
    return " " + " ".join(re.findall(r"\w+", text.casefold())) + " "


class _Worker:
    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-I", "-S", str(Path(__file__).with_name("worker.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=os.sep,
            start_new_session=True,  # Ctrl-C is for the parent. A worker ends when its input closes.
        )

    def ask(self, *request: Any) -> Result | None:
        """Run a query, and return None if the process ended instead."""
        assert self.process.stdin
        assert self.process.stdout
        try:
            self.process.stdin.write(marshal.dumps(request))
            self.process.stdin.flush()
            return Result(**marshal.loads(self.process.stdout.read(int.from_bytes(self.process.stdout.read(8)))))
        except (EOFError, BrokenPipeError):
            return None

    def end(self) -> int:
        """Kill the process, and return its status."""
        with suppress(BrokenPipeError), self.process:
            self.process.kill()
        return self.process.wait()


@atexit.register
def _end_idle_workers() -> None:
    while _idle:
        _idle.pop().end()


def _take_worker() -> _Worker:
    with suppress(IndexError):
        while (worker := _idle.pop()).process.poll() is not None:
            worker.end()
        return worker
    try:
        return _Worker()
    except OSError as error:
        raise StoppedError(f"The process that runs queries did not start: {error}.") from error


_idle: list[_Worker] = []
if hasattr(os, "register_at_fork"):  # Windows does not fork.
    os.register_at_fork(after_in_child=_idle.clear)
