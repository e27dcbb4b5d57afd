"""The rows that `predict` has answered so far, kept beside its output until that is written."""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from filelock import lock_descriptor

from momha.base.errors import InputError
from momha.base.storage import check_format, writing
from momha.models.checking import MOST_CHECKS
from momha.sandbox.outcome import Call

FORMAT = 1


class Journal:
    """Its first line has a digest of each thing that the answers depend on."""

    def __init__(self, path: Path, file: IO[bytes], depends_on: dict[str, str]) -> None:
        self.path, self._file, self._depends_on = path, file, depends_on
        self.results: dict[int, dict[str, Any]] = {}
        self.age = time.time() - os.fstat(file.fileno()).st_mtime
        file.seek(0)
        *whole, half = (stored := file.read()).split(b"\n")  # A kill or a full disk can leave half a line.
        try:
            head, *entries = [json.loads(line) for line in whole] or [{"format": FORMAT}]
            self.results = dict(entries)
            # Some rows keep a call, by which a later command can tell whether the model has changed.
            self.calls = [Call.model_validate(each["call"]) for each in self.results.values() if "call" in each]
            check_format(head["format"], FORMAT, path)
        except (ValueError, TypeError, LookupError):
            raise InputError(f"{path} is damaged, or is not momha's. Remove it, or choose another --out.") from None
        if not self.results:
            self.clear()
        elif changed := [name for name, value in depends_on.items() if head.get(name) != value]:
            raise InputError(
                f"The {' and the '.join(changed)} changed after {len(self.results):,} rows were answered. "
                f"To start again, delete {path}; calls that are the same are not paid for again."
            )
        else:
            file.truncate(len(stored) - len(half))

    def clear(self) -> None:
        self.results, self.calls = {}, []
        self._file.truncate(0)
        self._append({"format": FORMAT, **self._depends_on})

    def add(self, at: int, result: dict[str, Any], call: Call | None = None) -> None:
        if call and len(self.calls) < MOST_CHECKS:
            self.calls.append(call)
            result = result | {"call": call.model_dump(exclude_defaults=True)}
        self._append([at, result])
        self.results[at] = result

    def _append(self, entry: object) -> None:
        self._file.write(json.dumps(entry).encode() + b"\n")
        self._file.flush()


@contextmanager
def open_journal(out: Path, depends_on: dict[str, str]) -> Iterator[Journal]:
    """It is deleted if it holds nothing when the block ends."""
    path = out.with_name(f"{out.name}.momha-progress")
    with writing(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("a+b")
    with file:
        with suppress(OSError):  # Some file systems have no locks.
            if not lock_descriptor(file.fileno(), blocking=False):
                raise InputError(f"Another momha command is writing {out}.")
        journal = Journal(path, file, depends_on)
        try:
            yield journal
        finally:
            if not journal.results:
                if sys.platform == "win32":  # It cannot delete an open file.
                    file.close()
                with suppress(OSError):
                    path.unlink()
