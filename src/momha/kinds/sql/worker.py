"""The process that runs queries. It is a script of the standard library alone, so that it starts quickly.

SQLite's memory limit holds for a whole process, and one slow function call cannot be interrupted from within.
"""

import marshal
import os
import signal
import sqlite3
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

_HEAP_BYTES = 512 << 20
_VALUE_BYTES = 16 << 20
_RESULT_BYTES = 64 << 20
_READING_PRAGMAS = ("table_info", "table_xinfo", "foreign_key_list", "data_version", "page_size")
_UNSAFE_FUNCTIONS = ("load_extension", "fts3_tokenizer")
_FILE_FAULTS = ("SQLITE_BUSY", "SQLITE_CANTOPEN", "SQLITE_CORRUPT", "SQLITE_IOERR", "SQLITE_NOTADB")


def _only_reads(action: int, first: str, second: str) -> bool:
    if action == sqlite3.SQLITE_FUNCTION:
        return second.lower() not in _UNSAFE_FUNCTIONS
    if action == sqlite3.SQLITE_PRAGMA:
        return first.lower() in _READING_PRAGMAS
    if action == sqlite3.SQLITE_UPDATE:  # Opening a virtual table such as json_each asks for this, and writes nothing.
        return first == "sqlite_master"
    return action in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE)


def _select(connection: sqlite3.Connection, sql: str, most_rows: int) -> dict[str, Any]:
    reads: set[tuple[str, str]] = set()

    def authorise(action: int, first: Any, second: Any, *_: object) -> int:
        if action == sqlite3.SQLITE_READ and first != "sqlite_master":
            reads.add((first.lower(), second.lower()))
        return sqlite3.SQLITE_OK if _only_reads(action, first, second) else sqlite3.SQLITE_DENY

    for setting in ("query_only = ON", "temp_store = MEMORY", f"hard_heap_limit = {_HEAP_BYTES}"):
        connection.execute(f"PRAGMA {setting}")
    connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _VALUE_BYTES)
    connection.text_factory = lambda text: text.decode(errors="surrogateescape")
    connection.set_authorizer(authorise)
    cursor = connection.execute(sql)
    if cursor.description is None:
        return {"fault": "no-query", "error": "there is no query"}
    rows: list[tuple[Any, ...]] = []
    size, more = 0, False
    for row in cursor:
        size += sum(map(sys.getsizeof, row))
        if more := len(rows) == most_rows or size > _RESULT_BYTES:
            break
        rows.append(row)
    return {"columns": [column[0] for column in cursor.description], "rows": rows, "more": more, "reads": reads}


def _answer(uri: str, sql: str, most_rows: int) -> dict[str, Any]:
    try:
        with closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as connection:
            return _select(connection, sql, most_rows)
    except MemoryError:
        return {"fault": "query-too-big", "error": "the query needs too much memory"}
    except (sqlite3.Error, ValueError) as error:
        name = getattr(error, "sqlite_errorname", "")
        if name == "SQLITE_AUTH":
            return {"fault": "not-read-only", "error": "only a query that reads is allowed"}
        fault = "query-too-big" if name == "SQLITE_TOOBIG" else "sql-error"
        return {"fault": "unreadable" if name.startswith(_FILE_FAULTS) else fault, "error": str(error)[:300]}


@contextmanager
def _ending_after(seconds: float) -> Iterator[None]:
    """End the process if the block takes longer: in processor time, which a busy machine does not use up."""
    if hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_PROF, seconds)
        yield
        signal.setitimer(signal.ITIMER_PROF, 0)
    else:  # Windows has only the clock.
        timer = threading.Timer(seconds, os._exit, [124])
        timer.daemon = True
        timer.start()
        yield
        timer.cancel()


def _serve() -> None:
    while True:
        uri, sql, most_rows, seconds = marshal.load(sys.stdin.buffer)
        began = time.process_time()
        with _ending_after(seconds):
            answer = _answer(uri, sql, most_rows)
        message = marshal.dumps({**answer, "seconds": time.process_time() - began})
        sys.stdout.buffer.write(len(message).to_bytes(8) + message)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError):
        _serve()
