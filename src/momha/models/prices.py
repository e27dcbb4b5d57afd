"""What a call costs in dollars. An unknown price is None, never zero."""

from contextlib import suppress

from momha.models.config import Model

_MILLION = 1_000_000


class Price:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._listed_by = _find_listing(model) if model.input_price is None else None
        self.known = model.input_price is not None or self._listed_by is not None

    def usd(self, input_tokens: int, output_tokens: int, cached_input_tokens: int = 0) -> float | None:
        model = self._model
        if model.input_price is not None and model.output_price is not None:
            return (input_tokens * model.input_price + output_tokens * model.output_price) / _MILLION
        if self._listed_by is None:
            return None
        from genai_prices import Usage, calc_price

        usage = Usage(
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cache_read_tokens=min(cached_input_tokens, input_tokens),
        )
        return float(calc_price(usage, model.served_name, provider_id=self._listed_by).total_price)


def _find_listing(model: Model) -> str | None:
    """The provider that lists this model's price: the endpoint's owner, else the API's."""
    from genai_prices import Usage, calc_price

    usage = Usage(input_tokens=1, output_tokens=1)
    with suppress(LookupError):
        return calc_price(usage, model.served_name, provider_api_url=model.base_url).provider.id
    with suppress(LookupError):
        return calc_price(usage, model.served_name, provider_id=model.provider).provider.id
    return None
