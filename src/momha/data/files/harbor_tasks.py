"""A folder of Harbor tasks as records. Of each task, only the instruction is taken."""

import hashlib
import os
import re
from collections.abc import Iterator
from itertools import dropwhile
from pathlib import Path

from momha.base.files import digest
from momha.base.text import with_newlines
from momha.data.files.source import DataFile, Record, check_file_size
from momha.errors import InputError

INSTRUCTION, TASK = "instruction", "harbor_task"
_CANARY = re.compile(r"(<!--.*canary.*-->|#.*canary.*)?", re.IGNORECASE)  # Harbor keeps these lines from agents.


def task_folders(path: object) -> list[Path]:
    """Return the folder if it is a task, or else the tasks directly in it. Anything else has none."""
    if not (isinstance(path, Path) and os.path.isdir(path)):
        return []
    found = [*path.glob("task.toml")] or sorted(path.glob("[!.]*/task.toml"))
    return [file.parent.resolve() for file in found]


def read_tasks(file: DataFile) -> Iterator[Record]:
    """Yield each task's instruction and place."""
    for folder in task_folders(file.path):
        if not (stated := folder / "instruction.md").is_file():
            raise InputError(f"{folder} has no instruction.md. Tasks of several steps are not supported.")
        check_file_size(stated.stat().st_size, stated)
        lines = with_newlines(DataFile(stated).text()).split("\n")
        if not (instruction := "\n".join(dropwhile(lambda line: _CANARY.fullmatch(line.strip()), lines))):
            raise InputError(f"{stated} is empty.")
        yield {INSTRUCTION: instruction, TASK: {"folder": str(folder), "digest": task_digest(folder)}}


def task_digest(folder: Path) -> str:
    """Return a hash of all that decides a task's score."""
    parts = (path for name in ("environment", "tests") for path in (folder / name).rglob("*"))
    files = sorted(path for path in (folder / "task.toml", *parts) if path.is_file() and path.suffix != ".pyc")
    return digest([[str(path.relative_to(folder)), _file_digest(path)] for path in files])


def _file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
