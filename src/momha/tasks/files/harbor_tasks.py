"""A folder of Harbor tasks as records. Of each task, only the instruction is taken."""

import hashlib
import os
import re
from collections.abc import Iterator
from itertools import dropwhile
from pathlib import Path

from momha.base.errors import InputError
from momha.base.storage import digest
from momha.base.text import with_newlines
from momha.tasks.files.limits import check_file_size
from momha.tasks.files.source import DataFile, Record

INSTRUCTION, TASK = "instruction", "harbor_task"
_CANARY = re.compile(r"(<!--.*canary.*-->|#.*canary.*)?", re.IGNORECASE)  # Harbor keeps these lines from agents.


def task_folders(path: object) -> list[Path]:
    """One task, or those directly in the folder. Anything else has none."""
    if not (isinstance(path, Path) and os.path.isdir(path)):
        return []
    found = [*path.glob("task.toml")] or sorted(path.glob("[!.]*/task.toml"))
    return [file.parent.resolve() for file in found]


def read_tasks(file: DataFile) -> Iterator[Record]:
    for folder in task_folders(file.path):
        if not (stated := folder / "instruction.md").is_file():
            raise InputError(f"{folder} has no instruction.md. Tasks of several steps are not supported.")
        check_file_size(stated.stat().st_size, stated)
        lines = with_newlines(DataFile(stated).text()).split("\n")
        if not (instruction := "\n".join(dropwhile(lambda line: _CANARY.fullmatch(line.strip()), lines))):
            raise InputError(f"{stated} is empty.")
        yield {INSTRUCTION: instruction, TASK: {"folder": str(folder), "digest": task_digest(folder)}}


def task_digest(folder: Path) -> str:
    """Of all that decides a score."""
    parts = (path for name in ("environment", "tests") for path in (folder / name).rglob("*"))
    files = sorted(path for path in (folder / "task.toml", *parts) if path.is_file() and path.suffix != ".pyc")
    return digest([[str(path.relative_to(folder)), _file_digest(path)] for path in files])


def _file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
