"""OpenAI, and any server that speaks its Chat Completions or Embeddings API."""

import json
import os
from functools import cached_property
from urllib.parse import urlencode

from momha.base.storage import digest
from momha.models.calls import SPECIAL_TOKENS, RawVectors, Reply, Request
from momha.models.config import Model
from momha.models.prices import Price
from momha.models.providers import chat_format
from momha.models.providers.faults import Complaint
from momha.models.providers.hosted import Body, Hosted, not_blank
from momha.models.providers.prefixes import LEAST_BYTES, Cut, Turn, marked

_OFFICIAL_URL = "https://api.openai.com/v1"
USUAL_AZURE_VERSION = "2024-10-21"
_ACCOUNT_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


class OpenAICompatible(Hosted):
    optional = {
        "response_format": r"response.format|json.schema|structured output",
        "logprobs": r"logprob",
        "temperature": r"temperature",
        "stop": r"\bstop\b",
    }
    constraint_parameter = "response_format"
    _cap_name = "max_tokens"  # Every compatible server knows it; reasoning models ask for the newer name.

    def reach_api(self, root: str, credential: dict[str, str], version: str = "") -> None:
        query = f"?{urlencode({'api-version': version})}" if version else ""
        self.chat_path, self._embeddings_path = f"/chat/completions{query}", f"/embeddings{query}"
        account = {name: value for name, variable in _ACCOUNT_HEADERS.items() if (value := os.environ.get(variable))}
        chosen = account if version in ("", USUAL_AZURE_VERSION) else account | {"api-version": version}
        self.reach(root, credential | account, "OPENAI_CUSTOM_HEADERS", chosen)

    def body(self, request: Request) -> Body:
        body = {"model": self.model.served_name, **chat_format.to_body(request)}
        body[self._cap_name] = body.pop("max_tokens")
        return body

    def adapt(self, body: Body, complaint: Complaint) -> bool:
        if "max_tokens" in body and complaint.says("max_completion_tokens"):
            self._cap_name = "max_completion_tokens"
            return True
        return False

    def turns(self, body: Body) -> list[Turn]:
        turns: list[Turn] = body["messages"]
        return turns if len(json.dumps(body)) >= LEAST_BYTES and self._bills_cache_writes else []

    def with_marks(self, body: Body, marks: list[Cut]) -> Body:
        """Left to themselves, these models write each whole prompt to the cache, and bill for it."""
        messages = marked(body["messages"], marks, {"prompt_cache_breakpoint": {"mode": "explicit"}})
        route = {"prompt_cache_key": digest(str(body["messages"][0]["content"])[:512])[:32]} if marks else {}
        return {**route, **body, "messages": messages, "prompt_cache_options": {"mode": "explicit"}}

    @cached_property
    def _bills_cache_writes(self) -> bool:
        """Other models and servers cache prefixes by themselves, for nothing."""
        return Price(self.model).cache_factors()[1] > 1

    def parse(self, request: Request, answer: Body) -> Reply:
        return chat_format.from_answer(request, answer)

    def most_tokens(self, text: str) -> int:
        return len(not_blank(text).encode()) + SPECIAL_TOKENS

    async def embed(self, texts: list[str]) -> RawVectors:
        sent = list(map(not_blank, texts))
        body = {"model": self.model.served_name, "input": sent, **self.model.extra_body}
        response = await self.transport.post(self._embeddings_path, body)
        if not response.ok:
            raise self._fault(Complaint(response, body))
        try:
            answer = json.loads(response.text)
            items = sorted(answer["data"], key=lambda item: item.get("index") or 0)
            values = [list(map(float, item["embedding"])) for item in items]
            usage = answer.get("usage") or {}
            billed = int(usage.get("prompt_tokens") or usage.get("total_tokens") or 0)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self._unreadable(Complaint(response, body), "holds no embeddings") from None
        # Servers count only the whole batch, and a share of that would depend on the text's neighbours.
        return RawVectors(values, [len(text.encode()) // 4 + 1 for text in sent], billed)


def connect(model: Model) -> OpenAICompatible:
    url = model.base_url or os.environ.get("OPENAI_BASE_URL") or _OFFICIAL_URL
    provider = OpenAICompatible(model, url, "OPENAI_API_KEY")
    # A server of the user's own may need no key; if it does, its 401 gives the same message.
    if not provider.key and (provider.model.base_url == _OFFICIAL_URL or model.api_key_env):
        raise provider.missing_key()
    provider.reach_api(url.rstrip("/"), {"Authorization": f"Bearer {provider.key or 'none'}"})
    return provider


connect_embedder = connect
