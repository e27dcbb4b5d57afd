"""Telling whether the files that a run began with have changed."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from momha.base.errors import InputError
from momha.base.storage import digest


def fingerprints(paths: Iterable[Path]) -> dict[str, str]:
    return {str(path.resolve()): _of(path) for path in paths if path.exists()}


def check_unchanged(known: Mapping[str, str]) -> None:
    """A file that is gone is no objection: the run holds its rows."""
    for path, now in fingerprints(map(Path, known)).items():
        if now != known.get(path, now):
            raise InputError(
                f"{path} has changed since this run began, so its scores are not of that data. Start a new run, "
                "with --start-from to keep what was found; or carry on with the rows that it holds: --stored-rows."
            )


def _of(path: Path) -> str:
    if path.is_dir():
        files = (file for file in sorted(path.rglob("*")) if file.suffix.lower() in (".json", ".sqlite", ".db"))
        return digest([_of(file) for file in files if file.is_file() and not _in_a_run(file, path)])
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _in_a_run(file: Path, top: Path) -> bool:
    return any((top / folder / "run.json").exists() for folder in file.relative_to(top).parents)
