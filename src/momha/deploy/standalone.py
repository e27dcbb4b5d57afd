"""What a standalone export runs. It is copied there with the modules that it imports, under another name."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from momha.base.errors import InputError
from momha.deploy.contents import Essentials, read_contents
from momha.deploy.engine import Engine
from momha.deploy.own_client import OwnModel
from momha.deploy.renaming import renamed
from momha.deploy.shipped import ShippedHarness
from momha.deploy.supplying import supply
from momha.deploy.unconfined import in_this_process
from momha.models.budget import Budget, Ceiling, MemoryLedger
from momha.models.config import EMBED
from momha.models.endpoints import ENDPOINT
from momha.models.gateway import Gateway
from momha.tasks.task import OwnFunction


def load(
    folder: Path, client: Any, clients: Mapping[str, Any], tools: list[OwnFunction] | None, concurrency: int
) -> ShippedHarness[Essentials]:
    bundle = read_contents(folder, Essentials)
    if unknown := [alias for alias in clients if alias not in bundle.manifest.models]:
        raise InputError(f"This harness has no model {unknown[0]!r}. It has: {', '.join(bundle.manifest.models)}.")
    if concurrency < 1:
        raise InputError("concurrency must be at least 1.")
    models = {
        alias: OwnModel(
            **{name: value for name, value in stored.items() if name not in ENDPOINT},  # That is the client's own.
            client=clients.get(alias, client),
        )
        for alias, stored in bundle.manifest.models.items()
        if alias != EMBED or embeds(bundle.program.source)
    }
    gateway = partial(Gateway, models, Budget(MemoryLedger(), Ceiling()), concurrency, cached=False, shipped=True)
    task, source = supply(bundle, tools, None), renamed(bundle.program.source, __name__.partition(".")[0])
    bundle = replace(bundle, program=replace(bundle.program, source=source))
    return ShippedHarness(bundle.manifest, Engine(bundle, task, gateway, partial(in_this_process, bundle), concurrency))


def embeds(source: str) -> bool:
    return bool(re.search(r"\.embed\b", source))
