"""Azure OpenAI: the OpenAI format, with its own URLs and key header."""

import os
from urllib.parse import quote

from momha.base.errors import InputError
from momha.models.config import Model
from momha.models.providers.openai import USUAL_AZURE_VERSION, OpenAICompatible


def connect(model: Model) -> OpenAICompatible:
    endpoint = model.base_url or os.environ.get("AZURE_OPENAI_ENDPOINT")
    if not endpoint:
        raise InputError(f"{model.name} needs an endpoint. Set AZURE_OPENAI_ENDPOINT or give a base URL.")
    provider = OpenAICompatible(model, endpoint, "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN")
    if not provider.key:
        raise provider.missing_key()
    resource = endpoint.rstrip("/").removesuffix("/openai/v1").removesuffix("/openai")
    version = model.api_version or os.environ.get("OPENAI_API_VERSION") or USUAL_AZURE_VERSION
    provider.reach_api(
        f"{resource}/openai/deployments/{quote(model.served_name, safe='')}",
        {"Authorization": f"Bearer {provider.key}"} if provider.is_token else {"api-key": provider.key},
        version,
    )
    return provider


connect_embedder = connect
