"""Running one query, read-only and within limits, in a worker process."""

import atexit
import marshal
import os
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from momha.base.errors import StoppedError

Rows = list[tuple[Any, ...]]

MOST_ROWS = 100_000
LONGEST_SECONDS = 30
_LONGEST_QUERY = 100_000
_TIMED_OUT = -signal.SIGPROF if hasattr(signal, "SIGPROF") else 124  # The worker's status.


@dataclass(frozen=True)
class Result:
    columns: list[str] = field(default_factory=list)
    rows: Rows = field(default_factory=list)
    more: bool = False  # The rows stop short of the whole result.
    reads: set[tuple[str, str]] = field(default_factory=set)  # Table and column; the column is "" for `count(*)`.
    seconds: float = 0
    fault: str | None = None
    error: str | None = None


class UnreadableError(StoppedError):
    """The file's fault, not the query's."""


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
        """None if the process ended instead."""
        assert self.process.stdin
        assert self.process.stdout
        try:
            self.process.stdin.write(marshal.dumps(request))
            self.process.stdin.flush()
            return Result(**marshal.loads(self.process.stdout.read(int.from_bytes(self.process.stdout.read(8)))))
        except (EOFError, BrokenPipeError):
            return None

    def end(self) -> int:
        with suppress(BrokenPipeError), self.process:
            self.process.kill()
        return self.process.wait()


_idle: list[_Worker] = []
if hasattr(os, "register_at_fork"):  # Windows does not fork.
    os.register_at_fork(after_in_child=_idle.clear)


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


def run_query(database: Path, sql: object, most_rows: int = MOST_ROWS, seconds: float = LONGEST_SECONDS) -> Result:
    """It blocks. A query's own failure is in the result."""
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
