"""Hashes of the user's files, which tell whether the data of a run has changed since it began.

A run copies its rows, but not its kind's resources, so every command that scores reads those afresh.
"""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from momha import kinds
from momha.base.files import digest
from momha.data.task import TaskInfo
from momha.errors import InputError
from momha.storage.migrations import FINGERPRINTED_IN_FORMAT_4


def fingerprints(info: TaskInfo, data_files: Iterable[Path] = ()) -> dict[str, str]:
    """Return a hash of each of the task's resources and of these data files, by path."""
    paths = [*data_files, *_resources(info)]
    return {str(path.resolve()): _hash(path, _suffixes(info)) for path in paths if path.exists()}


def check_unchanged(known: Mapping[str, str], info: TaskInfo, only_resources: bool = False) -> None:
    """Raise InputError if a file no longer has its known hash. One that is gone passes, as the run holds its rows."""
    paths = [path.resolve() for path in _resources(info)] if only_resources else map(Path, known)
    for path in paths:
        if str(path) not in known or not path.exists():
            continue
        if all(_hash(path, suffixes) != known[str(path)] for suffixes in (_suffixes(info), FINGERPRINTED_IN_FORMAT_4)):
            raise InputError(
                f"{path} has changed since this run began, so its scores are not of that data. Start a new run, "
                "with --start-from to keep what was found; or carry on with the rows that it holds: "
                "resume --stored-rows."
            )


def _resources(info: TaskInfo) -> list[Path]:
    return [path for part in info.each_part() for path in kinds.get(part.kind).resource_paths(part)]


def _suffixes(info: TaskInfo) -> tuple[str, ...]:
    return (".json", *kinds.get(info.kind).resource_suffixes)


def _hash(path: Path, suffixes: tuple[str, ...]) -> str:
    """Hash a file, or those of a folder that have these suffixes and are not part of a run."""
    if path.is_dir():
        files = (file for file in sorted(path.rglob("*")) if file.suffix.lower() in suffixes and file.is_file())
        return digest([_hash(file, suffixes) for file in files if not _is_in_a_run(file, path)])
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_in_a_run(file: Path, top: Path) -> bool:
    return any((top / folder / "run.json").exists() for folder in file.relative_to(top).parents)
