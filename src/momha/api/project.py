"""Turning a call's arguments, and the momha.toml that they may name, into one job."""

import os
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from momha.base.errors import InputError
from momha.base.options import Options, unknown_option
from momha.base.storage import read_text
from momha.history.settings import Settings
from momha.models.config import MAIN, Model
from momha.sandbox.host import check_platform
from momha.tasks.task import Task

PathLike = str | os.PathLike[str]
TaskLike = Task | PathLike | list[dict[str, Any]]

_MODEL_OPTIONS = ("base_url", "headers", "api_key_env", "api_version", "input_price", "output_price")
_FILE_NAME = "momha.toml"


class _ProjectFile(Options):
    task: dict[str, Any]
    model: dict[str, Any] | str = {}
    models: dict[str, dict[str, Any]] = {}
    search: dict[str, Any] = {}
    limits: dict[str, Any] = {}


@dataclass(frozen=True)
class Job:
    task: Task
    models: dict[str, Model]
    settings: Settings
    prompt: Path | None
    harness: Path | None


def resolve(task: TaskLike, options: dict[str, Any]) -> Job:
    """Options that are None were not given. The rest override the file's."""
    check_platform()
    given = {name: value for name, value in options.items() if value is not None}
    known = [*Task.model_fields, *Settings.model_fields, *_MODEL_OPTIONS]
    known += ["model", "models", "prompt", "harness", "timeout"]
    if unknown := [name for name in options if name not in known]:
        raise InputError(unknown_option(unknown[0], known))
    project = _project(task)

    def take(*names: str) -> dict[str, Any]:
        return {name: given.pop(name) for name in names if name in given}

    search = dict(project.search)
    stored_baseline = {name: search.pop(name) for name in ("prompt", "harness") if name in search}
    baseline = {name: Path(path) for name, path in (take("prompt", "harness") or stored_baseline).items()}
    if len(baseline) > 1:
        raise InputError("Give either a prompt or a harness as the baseline, not both.")
    main = _model_settings(project.model)
    if "model" in given:
        chosen = _model_settings(given.pop("model"))
        # Another model must not inherit this one's endpoint, headers and prices.
        main = main | chosen if chosen.get("name") == main.get("name") else chosen
    main |= take(*_MODEL_OPTIONS)
    others = {**project.models, **given.pop("models", {})}
    if MAIN in others:
        raise InputError(f"The name {MAIN!r} belongs to the main model. Call the other one something else.")
    models = {MAIN: Model(**main), **{alias: Model(**_model_settings(other)) for alias, other in others.items()}}
    limits = {**project.limits, **search.get("limits", {}), **given.pop("limits", {})}
    if "timeout" in given:
        limits["seconds"] = given.pop("timeout")
    return Job(
        task=Task(**project.task | take(*Task.model_fields)),
        models=models,
        settings=Settings(**search | given | {"limits": limits}),
        prompt=baseline.get("prompt"),
        harness=baseline.get("harness"),
    )


def read_harness(path: Path) -> str:
    """A harness file, or the one in a candidate's or a shipped folder."""
    return read_text(path / "harness.py" if path.is_dir() else path)


def _model_settings(model: Model | dict[str, Any] | str) -> dict[str, Any]:
    if isinstance(model, Model):
        return model.model_dump(exclude_unset=True)
    return dict(model) if isinstance(model, dict) else {"name": model}


def _project(task: TaskLike) -> _ProjectFile:
    if isinstance(task, Task):
        return _ProjectFile(task=dict(task))
    if not isinstance(task, str | os.PathLike):
        return _ProjectFile(task={"data": task})
    path = Path(task)
    if (path / _FILE_NAME).is_file():
        path /= _FILE_NAME
    if path.suffix.lower() != ".toml":
        return _ProjectFile(task={"data": path})
    try:
        project = _ProjectFile(**tomllib.loads(read_text(path)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    for table, keys in ((project.task, ("data", "search", "test")), (project.search, ("prompt", "harness"))):
        table.update({key: path.parent / Path(str(table[key])).expanduser() for key in keys if key in table})
    return project
