"""Where a model that is named beside the main one goes. The main one's headers and key stay on its own server."""

from momha.models.config import Model, as_settings

ENDPOINT = {"base_url", "headers", "api_key_env", "api_version", "environment_url"}


def reached_like(model: Model, main: Model, base_url: str | None = None) -> Model:
    """Without an endpoint of its own, a model of the main one's provider goes to the same server.

    The provider's usual server would get the user's data, and a key that is not meant for it.
    `base_url` sends it to that server instead.
    """
    if _is_another_server(base_url, main):
        model = model.model_copy(update={"headers": {}, "api_key_env": None}) if model is main else model
    elif model.provider == main.provider and not model.model_dump(include=ENDPOINT, exclude_defaults=True):
        model = model.model_copy(update=main.model_dump(include=ENDPOINT))
    return Model(**as_settings(model) | {"base_url": base_url}) if base_url else model


def set_up_like(model: Model, main: Model, base_url: str | None = None) -> Model:
    """As `reached_like`, but the main model's name on its own server also brings its prices and other settings."""
    if model.name != main.name or _is_another_server(base_url or model.base_url, main):
        return reached_like(model, main, base_url)
    return Model(**as_settings(main) | as_settings(model)).model_copy(update={"base_url": main.base_url})


def shares_endpoint(model: Model, main: Model) -> bool:
    return model.provider == main.provider and model.model_dump(include=ENDPOINT) == main.model_dump(include=ENDPOINT)


def _is_another_server(base_url: str | None, main: Model) -> bool:
    return bool(base_url) and Model(base_url=base_url).base_url != main.base_url  # As a Model spells it.
