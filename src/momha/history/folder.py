"""Making a run's folder, and having it alone."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from momha.base.errors import InputError
from momha.history.workspace import HISTORY

SEALED, WITHHELD, WORKSPACE = "sealed", "withheld", "workspace"
_LOCK, _MAKING = ".lock", ".making"
_FIRST_FILES = {_MAKING, SEALED, WITHHELD, HISTORY, "ledger.jsonl", ".run.json.part"}


def check_free(path: Path) -> None:
    """What is left of a folder whose making was cut short counts as nothing."""
    names = {entry.name for entry in path.iterdir()} - {_LOCK} if path.is_dir() else set()
    if (path.exists() and not path.is_dir()) or (names and not {_MAKING} <= names <= _FIRST_FILES):
        raise InputError(f"{path} already exists. Choose another --out, or carry on with: momha resume {path}")


@contextmanager
def lock(path: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout  # Slow to import, and readers take no lock.

    held = FileLock(path / _LOCK)
    try:
        held.acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another momha command is working on {path}.") from None
    try:
        yield
    finally:
        held.release()


@contextmanager
def making(path: Path) -> Iterator[None]:
    check_free(path)
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create the run folder {path}: {error.strerror}.") from None
    with lock(path):
        check_free(path)  # Of two commands with one --out, the slower ends here.
        (path / _MAKING).touch()
        _clear(path)
        try:
            (path / SEALED).mkdir(mode=0o700)
            yield
        except BaseException:
            if not (path / "run.json").exists():
                _clear(path)
            raise
        (path / _MAKING).unlink()


def _clear(path: Path) -> None:
    for part in (SEALED, WITHHELD, HISTORY):
        shutil.rmtree(path / part, ignore_errors=True)
