# ruff: noqa
# fmt: off
"""The judge's own gateway."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from momha.models.config import MAIN, Model
from momha.models.gateway import Gateway
from momha.config.roles import EMBEDDED  # moved
from momha.config.roles import JudgeModel  # moved
from momha.config.roles import named_judge  # moved
from momha.config.roles import judge_for  # moved
from momha.config.roles import judge_name  # moved
from momha.config.roles import stored_judge  # moved
from momha.config.roles import judges_settings  # moved
from momha.config.roles import restored_judge  # moved

FOR_JUDGE = ("judge_model", "judge_base_url")


@asynccontextmanager
async def judges_gateway(judge: JudgeModel, main: Gateway, concurrency: int) -> AsyncIterator[Gateway | None]:
    """One of its own, so that no harness can call the judge. The budget is shared, and so is a local model."""
    if not isinstance(judge, Model):
        yield None
        return
    async with main.beside({MAIN: judge}, concurrency) as own:
        yield main if judge.provider == "local" and own.models[MAIN] == main.models[MAIN] else own
