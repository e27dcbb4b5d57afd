"""The models that a transfer runs on, and the servers that they are reached at."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from momha.base.errors import InputError
from momha.models.config import Model, ModelLike, as_settings
from momha.models.endpoints import set_up_like

FOR_ENDPOINT = ("base_url", "headers", "input_price", "output_price")


def chosen_models(chosen: Sequence[ModelLike], own: Model, options: Mapping[str, Any]) -> dict[str, Model]:
    """By the name to show. `options` are for the hosted models that have no base URL of their own."""
    named = [Model(**as_settings(each)) for each in chosen]
    open_ended = [model for model in named if model.provider != "local" and not model.base_url]
    if options and (named or own.provider == "local"):
        if len({model.provider for model in open_ended}) != 1:
            raise InputError(
                "--base-url, --header and prices need hosted models of one provider. "
                "For several servers, transfer to each in turn, or pass momha.Model objects from Python."
            )
        if len({model.name for model in open_ended}) > 1 and options.keys() & {"input_price", "output_price"}:
            raise InputError("One price cannot be that of several models. From Python, give each momha.Model its own.")
    models: list[Model] = []
    for model in named or [own]:
        reached = _reached(model, own, options if model in open_ended or not named else {})
        models += [reached] * all(dict(reached) != dict(other) for other in models)
    counts: Counter[str] = Counter()
    shown = {}
    for model in models:
        counts[model.name] += 1
        shown[model.name + f" ({counts[model.name]})" * (counts[model.name] > 1)] = model
    return shown


def _reached(model: Model, own: Model, options: Mapping[str, Any]) -> Model:
    model = set_up_like(model, own, options.get("base_url"))
    headers = model.headers | options.get("headers", {})
    return Model(**as_settings(model) | dict(options) | {"headers": headers})
