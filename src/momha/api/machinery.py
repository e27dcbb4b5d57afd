"""Starting and stopping what every command needs: the gateway and the sandbox."""

from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from momha.base.errors import StoppedError
from momha.evaluation.runner import Evaluator
from momha.history.settings import Settings
from momha.models.budget import Budget, Ledger
from momha.models.config import Model
from momha.models.gateway import Gateway
from momha.sandbox.host import open_sandbox
from momha.search.allowance import whole_budget
from momha.tasks.task import Dataset


@asynccontextmanager
async def open_evaluator(
    dataset: Dataset, models: Mapping[str, Model], settings: Settings, ledger: Ledger, hidden: Iterable[Path]
) -> AsyncIterator[Evaluator]:
    try:
        async with open_sandbox(settings.limits, hidden) as sandbox:
            budget = Budget(ledger, whole_budget(settings))
            async with Gateway(models, budget, settings.concurrency) as gateway:
                yield Evaluator(sandbox, gateway, dataset.info, dataset.train, settings.concurrency, settings.seed)
    except OSError as error:
        raise StoppedError(f"This machine failed: {error}.") from error
