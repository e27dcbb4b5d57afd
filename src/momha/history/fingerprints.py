"""Telling whether the files that a run began with have changed."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from momha.base.errors import InputError
from momha.base.storage import digest
from momha.tasks.kinds.sql import databases
from momha.tasks.task import TaskInfo

_SUFFIXES = (".json", *databases.SUFFIXES)
_SUFFIXES_BEFORE = (".json", ".sqlite", ".db")  # Of the runs that 0.4.0 and earlier stored.


def fingerprints(paths: Iterable[Path]) -> dict[str, str]:
    return {str(path.resolve()): _of(path) for path in paths if path.exists()}


def check_unchanged(known: Mapping[str, str]) -> None:
    """A file that is gone is no objection: the run holds its rows."""
    if path := _changed(known):
        raise InputError(
            f"{path} has changed since this run began, so its scores are not of that data. Start a new run, "
            "with --start-from to keep what was found; or carry on with the rows that it holds: resume --stored-rows."
        )


def of_databases(known: Mapping[str, str], info: TaskInfo) -> dict[str, str]:
    """Unlike rows, databases are not copied into a run, so every command that scores reads them afresh."""
    places = (part.resources.get("databases") for part in info.each_part())
    return {path: known[path] for place in places if place and (path := str(Path(place).resolve())) in known}


def _changed(known: Mapping[str, str]) -> str | None:
    for path, now in fingerprints(map(Path, known)).items():
        if known.get(path, now) != now and known[path] != _of(Path(path), _SUFFIXES_BEFORE):
            return path
    return None


def _of(path: Path, suffixes: tuple[str, ...] = _SUFFIXES) -> str:
    if path.is_dir():
        files = (file for file in sorted(path.rglob("*")) if file.suffix.lower() in suffixes)
        return digest([_of(file) for file in files if file.is_file() and not _in_a_run(file, path)])
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _in_a_run(file: Path, top: Path) -> bool:
    return any((top / folder / "run.json").exists() for folder in file.relative_to(top).parents)
