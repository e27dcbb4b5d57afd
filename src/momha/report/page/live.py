"""Keeping the page current while a command works on the run."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from momha.base.text import plain
from momha.history.folder import SEALED
from momha.history.run import Run
from momha.report.page import REPORT, write_report

_PAUSE = 2.0
_SPEND_PAUSE = 30.0  # While only the spend changes. Writing holds up the calls.
_REST = 20  # Times the processor time of the last writing, so that it takes at most a twentieth of the search's.


@contextmanager
def kept_current(run: Run) -> Iterator[None]:
    """Rewrites the page from a thread as the history changes, and once more at the end, however that comes.

    The test figures of an earlier finish leave the page before any proposer starts.
    """
    keeper, result = _Keeper(run), run.path / SEALED / "result.json"
    if earlier := _version(result):
        with suppress(OSError):
            (run.path / REPORT).unlink(missing_ok=True)
            run.reopened_mark.touch()
        keeper.write()
    keeper.start()
    try:
        yield
    finally:
        keeper.ended.set()
        keeper.join()
        if _version(result) != earlier:
            with suppress(OSError):
                run.reopened_mark.unlink()
        keeper.write()


def _version(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


class _Keeper(threading.Thread):
    def __init__(self, run: Run) -> None:
        super().__init__(name="momha-report", daemon=True)
        self.ended = threading.Event()
        self._folder = run.path.absolute()
        self._watched = run.history.folder.absolute() / "index.jsonl", self._folder / "ledger.jsonl"
        self._has_warned = False

    def run(self) -> None:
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
        try:
            write_report(Run(self._folder))  # Read afresh, as the search is changing its own copy.
        except Exception as error:  # noqa: BLE001 - no fault of the page may end a search
            if not self._has_warned:
                logging.getLogger("momha").warning("Could not write %s: %s", REPORT, plain(str(error)))
            self._has_warned = True
