"""Whether tokens of a task's models cost alike."""

from collections.abc import Mapping

from momha.models.config import Model, chat_aliases
from momha.models.prices import Price

_TOKENS = 1000


def prices_differ(models: Mapping[str, Model]) -> bool:
    """True if every model has a known price, and those that chat do not all have the same."""
    chatting = [models[alias] for alias in chat_aliases(models)]
    if len(chatting) < 2 or any(None in _rates(model) for model in models.values()):
        return False
    return len(set(map(_rates, chatting))) > 1


def _rates(model: Model) -> tuple[float | None, float | None]:
    if model.provider == "local" and model.input_price is None:
        return 0, 0
    price = Price(model)
    return price.usd(_TOKENS, 0), price.usd(0, _TOKENS)
