"""`RUN/report.html`, one file that works offline: writing it, and keeping it current while a command works."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from momha.base.files import write_text
from momha.base.text import plain
from momha.storage.run import LEDGER, REPORT, Run

__all__ = ["REPORT", "kept_current", "write_beside_others", "write_report"]
_PAUSE = 2.0
_SPEND_PAUSE = 30.0  # While only the spend changes. Writing holds up the calls.
_REST = 20  # Times the processor time of the last writing, so that it takes at most a twentieth of the search's.


def write_report(run: Run, path: Path | None = None) -> Path:
    """Write a run's page, by default into its folder, and return the file's path."""
    from momha.report.page.render import render  # It brings Jinja.

    path = path or run.path / REPORT
    write_beside_others(path, render(run))
    return path


@contextmanager
def kept_current(run: Run) -> Iterator[None]:
    """Rewrite the page from a thread as the history changes, and once more at the end, however that comes.

    The test figures of an earlier finish leave the page before any proposer starts.
    """
    writer, result = _Writer(run), run.result_file
    if earlier := _version(result):
        with suppress(OSError):
            (run.path / REPORT).unlink(missing_ok=True)
            run.reopened_mark.touch()
        writer.write()
    writer.start()
    try:
        yield
    finally:
        writer.ended.set()
        writer.join()
        if _version(result) != earlier:
            with suppress(OSError):
                run.reopened_mark.unlink()
        writer.write()


def write_beside_others(path: Path, text: str) -> None:
    """Write a file through a draft of its own, as a search and `momha report` may write the same one at once."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        write_text(draft, text)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _version(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


class _Writer(threading.Thread):
    """The thread that rewrites the page."""

    def __init__(self, run: Run) -> None:
        super().__init__(name="momha-report", daemon=True)
        self.ended = threading.Event()
        self._folder = run.path.absolute()
        self._watched = run.history.folder.absolute() / "index.jsonl", self._folder / LEDGER
        self._has_warned = False

    def run(self) -> None:
        """Write the page whenever the index or the ledger has changed, until `ended` is set."""
        pause, written_at = _PAUSE, 0.0
        written: list[tuple[int, int] | None] = [None, None]
        while not self.ended.wait(pause):
            index, ledger = version = list(map(_version, self._watched))
            if index != written[0] or (ledger != written[1] and time.monotonic() > written_at + _SPEND_PAUSE):
                began = time.thread_time()
                self.write()
                pause = max(_PAUSE, _REST * (time.thread_time() - began))
                written, written_at = version, time.monotonic()

    def write(self) -> None:
        """Write the page. A failure is logged, once."""
        try:
            write_report(Run(self._folder))  # Read afresh, as the search is changing its own copy.
        except Exception as error:  # noqa: BLE001 - no fault of the page may end a search
            if not self._has_warned:
                logging.getLogger("momha").warning("Could not write %s: %s", REPORT, plain(str(error)))
            self._has_warned = True
