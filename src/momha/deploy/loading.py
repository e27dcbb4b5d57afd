"""`momha.load`: running a shipped harness, confined as it was when it was scored."""

import asyncio
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from momha.base.errors import InputError
from momha.base.storage import PathLike
from momha.deploy.bundle import Manifest, read_bundle
from momha.deploy.contents import Bundle
from momha.deploy.engine import Engine, OpenSandbox
from momha.deploy.permissions import allowed_models
from momha.deploy.shipped import ShippedHarness
from momha.deploy.supplying import supply
from momha.deploy.unconfined import in_this_process
from momha.history.settings import Settings
from momha.models.budget import BUDGET_OPTIONS, Budget, Ceiling, MemoryLedger
from momha.models.config import Model
from momha.models.gateway import Gateway
from momha.models.providers import fetch_weights
from momha.sandbox.host import check_platform, open_sandbox
from momha.search.allowance import whole_budget
from momha.tasks.task import OwnFunction

_RUNNING = ("concurrency", *BUDGET_OPTIONS)


def load(folder: PathLike, **settings: Any) -> ShippedHarness[Manifest]:
    """Load an export, or `RUN/best`. Keywords change the main model's settings, such as `base_url` or `headers`.

    `tools` are your own, if it uses any. `databases` takes the place of those that the search had.
    `confined=False` runs it in this process. `concurrency` is 16, and no budget holds unless one is given.
    `trust=True` allows what a folder from someone else asks for, such as sending a key to its endpoint.
    """
    return start(read_bundle(Path(folder)), **settings)


async def aload(folder: PathLike, **settings: Any) -> ShippedHarness[Manifest]:
    """As `load`, without holding up the caller's event loop."""
    return await asyncio.to_thread(load, folder, **settings)


def start(bundle: Bundle[Manifest], **settings: Any) -> ShippedHarness[Manifest]:
    # No cache: live traffic would grow it without end, and leave users' replies on disk.
    return ShippedHarness(bundle.manifest, engine_for(bundle, None, **settings))


def engine_for(
    bundle: Bundle[Manifest],
    cache: Path | None,
    /,
    tools: list[OwnFunction] | None = None,
    databases: PathLike | None = None,
    confined: bool = True,
    trust: bool = False,
    **settings: Any,
) -> Engine:
    """Without a `cache` file it is for live traffic, which has no budget unless one is given."""
    if confined:
        _check_confinement()
    checked = settings_in(settings)
    changes = {name: value for name, value in settings.items() if name not in _RUNNING}
    models = allowed_models(bundle, bundle.manifest.models, databases is not None, trust, **changes)
    task = supply(bundle, tools, databases)
    note_other_models(bundle.manifest, models)
    fetch_weights(models.values())
    has_budget = cache or checked.model_fields_set.intersection(BUDGET_OPTIONS)
    budget = Budget(MemoryLedger(), whole_budget(checked) if has_budget else Ceiling())
    gateway = partial(Gateway, models, budget, checked.concurrency, cached=cache or False, shipped=True)
    sandbox: OpenSandbox = open_sandbox if confined else partial(in_this_process, bundle)
    return Engine(bundle, task, gateway, sandbox, checked.concurrency)


def settings_in(keywords: Mapping[str, Any]) -> Settings:
    """The budget and the concurrency among the keywords of `load`."""
    return Settings(**{name: keywords[name] for name in _RUNNING if keywords.get(name) is not None})


def note_other_models(manifest: Manifest, models: Mapping[str, Model]) -> None:
    """The verdict holds only for the models that were tested."""
    for alias, stored in manifest.models.items():
        if alias in models and models[alias].name != stored["name"]:
            manifest.void_verdict(f"it was scored on {stored['name']}, and now runs on {models[alias].name}")


def _check_confinement() -> None:
    try:
        check_platform()
        import_module("resource")
    except (InputError, ImportError):
        raise InputError(
            "momha cannot confine a harness on this system. Read its harness.py, and then run it with your own rights: "
            "give --unconfined, or confined=False in Python. Or use Linux, as WSL 2 and Docker provide."
        ) from None
