"""A model behind the user's own SDK client. The requests are built by the same code as in the search."""

import inspect
from importlib import import_module
from typing import Any

from pydantic import Field

from momha.base.errors import InputError
from momha.models.calls import TransientError
from momha.models.config import Model
from momha.models.providers.anthropic import Anthropic
from momha.models.providers.hosted import Hosted
from momha.models.providers.openai import OpenAICompatible
from momha.models.transport import Response, Transport
from momha.tasks import own_code

SDKS = {"openai": "openai", "azure": "openai", "anthropic": "anthropic"}


class _SdkTransport(Transport):
    def __init__(self, sdk: Any, client: Any) -> None:
        self._sdk, self._client = sdk, client.with_options(max_retries=0)  # The gateway retries.

    async def post(self, path: str, body: object) -> Response:
        try:
            raw = import_module("httpx2").Response
            response = await own_code.call(self._client.post, path, body=body, cast_to=raw)
        except self._sdk.APIStatusError as error:
            response = error.response
        except self._sdk.APIConnectionError as error:
            raise TransientError(f"no reply from the model: {type(error.__cause__ or error).__name__}") from None
        return Response(response.status_code, response.headers, response.text)

    async def close(self) -> None:
        """The client stays its owner's."""


class OwnModel(Model):
    client: Any = Field(exclude=True, repr=False)

    def connect(self) -> Hosted:
        sdk, client = import_module(SDKS[self.provider]), self.client
        if not _fits(sdk, client):
            raise InputError(f"{self.name} needs a client of the {sdk.__name__} package, and not an async one.")
        kind = Anthropic if self.provider == "anthropic" else OpenAICompatible
        provider = kind.__new__(kind)  # Its own set-up would look for a key, which is the client's business.
        Hosted.__init__(provider, self, str(client.base_url), "")
        if isinstance(provider, OpenAICompatible):
            provider.chat_path, provider._embeddings_path = "/chat/completions", "/embeddings"
        provider.key = getattr(client, "api_key", None) or "the client's"  # So that errors do not show it.
        provider.transport = _SdkTransport(sdk, client)
        return provider


def _fits(sdk: Any, client: Any) -> bool:
    packages = {kind.__module__.partition(".")[0] for kind in type(client).__mro__}
    return sdk.__name__ in packages and hasattr(client, "post") and not inspect.iscoroutinefunction(client.post)
