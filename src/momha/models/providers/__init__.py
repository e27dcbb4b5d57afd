"""One module a provider, each with a `connect(model)` and, if it embeds, a `connect_embedder(model)`.

They load on use.
"""

from collections.abc import Iterable
from importlib import import_module
from types import ModuleType

from momha.base.errors import InputError
from momha.models.calls import Embedder, Provider
from momha.models.config import Model

PROVIDERS = {"local": "<hub id or path>", "openai": "<name>", "azure": "<deployment>", "anthropic": "<name>"}
_CHAT_ONLY = {"anthropic"}


def fetch_weights(models: Iterable[Model]) -> None:
    """Download and convert on the caller's own thread, where Ctrl-C can interrupt it."""
    for model in models:
        if model.provider == "local":
            connect_for_task(model)


def connect_for_task(model: Model) -> Provider | Embedder:
    return connect_embedder(model) if model.task == "embed" else connect(model)


def connect(model: Model) -> Provider:
    provider: Provider = _module(model).connect(model)
    return provider


def connect_embedder(model: Model) -> Embedder:
    if model.provider in _CHAT_ONLY:
        raise InputError(
            f"{model.name} cannot embed: {model.provider} has no embeddings. Use another provider's model."
        )
    embedder: Embedder = _module(model).connect_embedder(model)
    return embedder


def check_name(model: Model) -> None:
    if model.provider not in PROVIDERS or not model.served_name:
        forms = ", ".join(f"{provider}/{rest}" for provider, rest in PROVIDERS.items())
        raise InputError(f"The model {model.name!r} must have one of these forms: {forms}.")


def _module(model: Model) -> ModuleType:
    check_name(model)
    return import_module(f"{__name__}.{model.provider}")
