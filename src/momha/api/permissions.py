"""What a momha.toml or a run asks of its user beyond its models: code to run unconfined, variables and hosts."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from momha.base.trust import Permission
from momha.proposers import COMMAND
from momha.proposers.outside.presets import PRESETS
from momha.tasks import own_code
from momha.tasks.files.harbor_tasks import task_folders
from momha.tasks.kinds.terminal import harbor
from momha.tasks.task import Task, TaskInfo

_CONFINED_ENVIRONMENT = "bubblewrap"


def of_task(task: Task, overridden: Mapping[str, Any]) -> Iterator[Permission]:
    """For a task that a file describes. The options in `overridden` are the user's own."""
    functions = [*([] if "scorer" in overridden else [task.scorer]), *([] if "tools" in overridden else task.tools)]
    yield from (_function(own_code.absolute(each)) for each in functions if isinstance(each, str))
    if isinstance(task.data, Path) and str(task.data).startswith(harbor.REGISTRY):
        yield Permission(f"download and run the terminal tasks {task.data} on {task.environment or 'this machine'}")
    elif "environment" not in overridden:
        yield from _terminal(task.environment, [each for top in task.given_splits for each in task_folders(top)])


def of_texts(named: list[object], folder: Path) -> Iterator[Permission]:
    """For files that are sent to a model as they are, if they lie outside the repository or folder of a momha.toml."""
    folder = folder.resolve()
    tops = (top for top in (folder, *folder.parents) if (top / ".git").exists() and top != Path.home())
    project = next(tops, folder)
    for path in (Path(each).resolve() for each in named if isinstance(each, str | Path) and os.path.exists(each)):
        if not path.is_relative_to(project):
            yield Permission(f"send the text of {path} to the model")


def of_stored_task(info: TaskInfo, terminal_tasks: list[Path]) -> Iterator[Permission]:
    """For the task of a run."""
    yield from map(_function, own_code.files_to_run(info))
    for part in info.each_part():
        if environment := part.resources.get("environment"):
            yield from _terminal(environment, terminal_tasks)


def of_search(settings: Mapping[str, Any]) -> Iterator[Permission]:
    """For the search settings that a file holds."""
    for name in _listed(settings.get("proposer")):
        if name in PRESETS:
            yield Permission(f"start {name} with your login, as the proposer")
        elif name.startswith(COMMAND):
            yield Permission(f"run this line as the proposer, with the network: {name.removeprefix(COMMAND)}")
    for variable in _listed(settings.get("proposer_env")):
        yield Permission(f"give the proposer's program the variable {variable}")
    for path in _listed(settings.get("proposer_reads")):
        yield Permission(f"let the proposer's program read {path}")
    if (address := settings.get("ray")) and address != "local":
        yield Permission(f"send your data to the Ray cluster {address}")


def _listed(given: object) -> list[str]:
    """A file's value has not been checked yet, and may have any form."""
    return [str(each) for each in (given if isinstance(given, list | tuple) else [given]) if each]


def _function(reference: str) -> Permission:
    return Permission(f"run {reference} unconfined")


def _terminal(environment: str | None, folders: list[Path]) -> Iterator[Permission]:
    if folders and (environment := environment or harbor.default_environment()) != _CONFINED_ENVIRONMENT:
        for parent in dict.fromkeys(folder.resolve().parent for folder in folders):
            yield Permission(f"build and run the terminal tasks in {parent} on {environment}")
