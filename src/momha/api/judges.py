"""Which judge a task gets."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, Literal

from momha.base.errors import InputError
from momha.models.config import MAIN, Model, ModelLike, as_settings
from momha.models.endpoints import ENDPOINT, reached_like, set_up_like, shares_endpoint
from momha.models.gateway import Gateway
from momha.models.providers import fetch_weights
from momha.models.stored import store
from momha.tasks import kinds
from momha.tasks.task import TaskInfo

EMBEDDED: Literal["embedded"] = "embedded"
FOR_JUDGE = ("judge_model", "judge_base_url")
JudgeModel = Model | Literal["embedded"] | None
_ALIAS, _BESIDE_MAIN = "judge", "beside_main"


def named_judge(chosen: ModelLike | None, base_url: str | None, main: Model) -> JudgeModel:
    """As the user gave it. With a base URL alone, it is the main model's name on another server."""
    if chosen is None and base_url is None:
        return None
    settings = as_settings(chosen or main.name) | ({"base_url": base_url} if base_url else {})
    return EMBEDDED if settings.get("name") == EMBEDDED else set_up_like(Model(**settings), main)


def judge_for(info: TaskInfo, named: JudgeModel, main: Model) -> JudgeModel:
    """None if the task needs none. By default the main model judges, but a local one is too weak for that."""
    rates_replies = kinds.get(info.kind).judged and not info.scorer
    if not (rates_replies or "requests" in info.safety):
        return None
    chosen = named or (EMBEDDED if main.provider == "local" else main)
    if not isinstance(chosen, Model) and rates_replies:
        raise InputError(
            "The kind assist needs a model as its judge, such as --judge-model openai/gpt-5. "
            "The embedded judge only tells whether a reply refuses."
        )
    fetch_weights([chosen] if isinstance(chosen, Model) else [])
    return chosen


def judge_name(judge: JudgeModel) -> str | None:
    return judge.name if isinstance(judge, Model) else judge


def stored_judge(judge: JudgeModel, main: Model | None = None) -> dict[str, Any] | None:
    """One that is reached as the main model is keeps no endpoint of its own, and so moves with that."""
    if not isinstance(judge, Model):
        return judge and {"name": judge}
    stored = store({_ALIAS: judge})[_ALIAS]
    if main and shares_endpoint(judge, main):
        return {name: value for name, value in stored.items() if name not in ENDPOINT} | {_BESIDE_MAIN: True}
    return stored


def judges_settings(stored: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """A stored judge's model settings. None unless it is a model."""
    if stored is None or stored["name"] == EMBEDDED:
        return None
    return {name: value for name, value in stored.items() if name != _BESIDE_MAIN}


def restored_judge(
    stored: Mapping[str, Any] | None, today: Model | None, main: Model, base_url: str | None = None
) -> JudgeModel:
    """A stored judge, whose model is `today`. At another URL, it does not get the main model's key and headers."""
    if stored is None or today is None:
        return None if stored is None else EMBEDDED
    if stored.get(_BESIDE_MAIN):
        return reached_like(today, main, base_url)
    return Model(**as_settings(today) | {"base_url": base_url}) if base_url else today


@asynccontextmanager
async def judges_gateway(judge: JudgeModel, main: Gateway, concurrency: int) -> AsyncIterator[Gateway | None]:
    """One of its own, so that no harness can call the judge. The budget is shared, and so is a local model."""
    if not isinstance(judge, Model):
        yield None
        return
    async with main.beside({MAIN: judge}, concurrency) as own:
        yield main if judge.provider == "local" and own.models[MAIN] == main.models[MAIN] else own
