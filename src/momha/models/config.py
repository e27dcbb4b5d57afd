"""What a user says about one model."""

import os
import re
from collections.abc import Iterable, Mapping
from string import Template
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from momha.base.errors import InputError
from momha.base.options import Options

DEFAULT_MODEL = "local/HuggingFaceTB/SmolLM2-360M-Instruct"
DEFAULT_EMBEDDING_MODEL = "local/Xenova/all-MiniLM-L6-v2"
MAIN = "main"
EMBED = "embed"


class Model(Options):
    """A model and how to reach it. Prices are US dollars for a million tokens."""

    name: str = DEFAULT_MODEL
    task: Literal["chat", "embed"] = "chat"
    base_url: str | None = None
    api_key_env: str | None = None
    api_version: str | None = None
    headers: dict[str, str] = Field(default={}, repr=False)
    extra_body: dict[str, Any] = {}
    input_price: NonNegativeFloat | None = None
    output_price: NonNegativeFloat | None = None
    reply_tokens: PositiveInt | None = None
    context: PositiveInt | None = None
    timeout: PositiveFloat = 120
    retries: NonNegativeInt = 7
    # Of a stored model: a hash of what the provider's URL variable, such as OPENAI_BASE_URL, held when it was stored.
    environment_url: str | None = Field(default=None, repr=False)

    def __init__(self, name: str = DEFAULT_MODEL, **settings: Any) -> None:
        super().__init__(name=name, **settings)

    @field_validator("base_url")
    @classmethod
    def _plain_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("it must look like https://host/path")
        if parts.username or parts.password or parts.query:
            raise ValueError("it is stored with the run, so put credentials and queries in other settings")
        return url.rstrip("/")

    @model_validator(mode="after")
    def _both_prices(self) -> Self:
        if (self.input_price is None) != (self.output_price is None):
            raise ValueError("give both input_price and output_price, or neither")
        return self

    @property
    def provider(self) -> str:
        return self.name.partition("/")[0]

    @property
    def served_name(self) -> str:
        return self.name.partition("/")[2]

    @property
    def where(self) -> str:
        """Its name, with the endpoint that gets the requests."""
        return f"{self.name} at {self.base_url}" if self.base_url else self.name

    def most_output_tokens(self, cap: int) -> int:
        """`extra_body` can replace a request's cap, and ask for several replies."""
        given = {name: int(value) for name, value in self.extra_body.items() if isinstance(value, int | float)}
        return max(cap, given.get("max_tokens", 0), given.get("max_completion_tokens", 0)) * max(1, given.get("n", 1))

    def header_values(self) -> dict[str, str]:
        """The headers to send, with each `${VARIABLE}` filled in."""
        filled = {}
        for name, value in self.headers.items():
            for variable in re.findall(r"\$\{(\w+)\}", value):
                if variable not in os.environ:
                    raise InputError(f"The header {name} of {self.name} needs the variable {variable}. Set it.")
            filled[name] = Template(value).safe_substitute(os.environ) if "${" in value else value
        return filled


ModelLike = Model | Mapping[str, Any] | str


def variables_in(header_value: str) -> list[str]:
    """The variables that fill in a header. With one `${VARIABLE}` in it, a bare `$VARIABLE` is filled too."""
    return Template(header_value).get_identifiers() if "${" in header_value else []


def chat_aliases(aliases: Iterable[str]) -> list[str]:
    """Those that a harness can chat with."""
    return [alias for alias in aliases if alias != EMBED]


def as_settings(model: ModelLike) -> dict[str, Any]:
    """Only what the user set, in whichever form they gave it."""
    if isinstance(model, Model):
        return model.model_dump(exclude_unset=True)
    return dict(model) if isinstance(model, Mapping) else {"name": model}


def with_tasks(models: Mapping[str, Model]) -> dict[str, Model]:
    """The alias decides which is the embedding model, so that nobody has to write `task`."""
    for alias, model in models.items():
        if model.task == "embed" and alias != EMBED:
            raise InputError(f"{model.name} is an embedding model, so its alias must be {EMBED!r}, not {alias!r}.")
    return {
        alias: model.model_copy(update={"task": "embed"}) if alias == EMBED else model
        for alias, model in models.items()
    }
