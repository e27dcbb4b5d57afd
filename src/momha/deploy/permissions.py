"""What an export reaches beyond its own folder. One from someone else may do so only once its user allows it."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from momha.base.trust import Permission, require
from momha.deploy.contents import FILES, Bundle, Essentials
from momha.models.config import Model
from momha.models.stored import Stored, reached_today
from momha.tasks.task import TaskInfo


def permissions(task: TaskInfo, stored_models: Iterable[Stored]) -> list[Permission]:
    """For the files of this machine that a stored task and its models name."""
    return [*_databases(task), *_weights(model["name"] for model in stored_models)]


def allowed_models(
    bundle: Bundle[Essentials], stored: Mapping[str, Stored], own_databases: bool, trust: bool, **main_changes: Any
) -> dict[str, Model]:
    """The models as they are reached today, once the user has allowed all that the export asks for."""
    manifest = bundle.manifest
    models, asked = reached_today(stored, **main_changes)
    names = {model.name for model in models.values()}
    asked += _weights(model["name"] for model in manifest.models.values() if model["name"] in names)
    if not own_databases:
        asked += _databases(manifest.task)
    require(bundle.origin, [*asked, *_links(bundle.origin)], trust)
    return models


def _databases(task: TaskInfo) -> Iterator[Permission]:
    for part in task.each_part():
        if place := part.resources.get("databases"):
            yield Permission(f"let the harness query the databases in {os.path.abspath(place)}")


def _weights(names: Iterable[str]) -> Iterator[Permission]:
    for provider, _, place in (name.partition("/") for name in names):
        if provider == "local" and (place.startswith(("/", ".", "~")) or os.path.exists(place)):
            yield Permission(f"load the model in {os.path.abspath(os.path.expanduser(place))}")


def _links(folder: Path) -> Iterator[Permission]:
    inside = folder.resolve()
    for target in ((folder / name).resolve() for name in FILES):
        if not target.is_relative_to(inside):
            yield Permission(f"give the harness the file {target}, by a link")
