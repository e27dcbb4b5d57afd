"""The built-in providers that are called over HTTP: OpenAI and compatible servers, Azure and Anthropic."""

import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Protocol
from urllib.parse import quote, urlencode

from momha.base.files import digest
from momha.errors import InputError
from momha.models import constraints
from momha.models.calls import SPECIAL_TOKENS, RawVectors, Reply, Request, TransientError, not_blank
from momha.models.config import Model
from momha.models.prices import Price
from momha.models.providers import PROVIDERS, chat_format, messages_format
from momha.models.providers.faults import ErrorResponse, without_secrets
from momha.models.providers.prompt_cache import LEAST_BYTES, Cut, Prefixes, Turn
from momha.models.transport import Response, Transport, check_header_value

Body = dict[str, Any]
_Rejections = set[tuple[str, str]]  # Parameters, each with the value that was refused.

# Room for a reasoning model to think before it answers.
REPLY_TOKENS = 2048
LEAST_REPLY_TOKENS = 128
_ANTHROPIC_VERSION = "2026-10-21"
_USUAL_AZURE_VERSION = "2024-10-21"
_ACCOUNT_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# Any other header may choose the model, even one such as a router's `virtual-key`.
_CREDENTIAL = re.compile(
    r"(^|[-_])(auth|authorization|cookie|token|secret|password|(api|subscription|access)[-_]?key)$"
)


class Format(Protocol):
    """A module that writes one API's requests and reads its replies, such as `chat_format`."""

    OPTIONAL: dict[str, str]
    CONSTRAINT_PARAMETER: str

    def to_body(self, request: Request) -> Body:
        """Return a request's body, without its `model`."""

    def from_answer(self, request: Request, answer: Body) -> Reply:
        """Return the reply in a response's body."""

    def turns(self, body: Body) -> list[Turn]:
        """Return the prompt in the order in which the provider reads it."""

    def with_marks(self, body: Body, marks: list[Cut]) -> Body:
        """Return the body that asks for these prefixes to be cached, and no others; `body` itself if it does."""


class Hosted(ABC):
    """What all hosted APIs share: keys and headers, doing without rejected parameters, and prompt caching."""

    _format: Format
    _chat_path: str

    def __init__(self, model: Model) -> None:
        self._info = info = PROVIDERS[model.provider]
        if not (url := model.base_url or info.url_today or info.url):
            raise InputError(f"{model.name} needs an endpoint. Set {info.url_variable} or give a base URL.")
        filled: dict[str, Any] = {"base_url": url, "reply_tokens": model.reply_tokens or REPLY_TOKENS}
        self.model = Model(**model.model_dump() | filled)
        self.identity: object = [model.name, self.model.base_url, model.extra_body]
        self.key_variable = model.api_key_env or info.key_variable
        key, token = (os.environ.get(name, "").strip() for name in (self.key_variable, info.token_variable))
        self.key, self._is_token = key or token, bool(token and not key)
        check_header_value(info.token_variable if self._is_token else self.key_variable, self.key)
        lines = (line.partition(":") for line in os.environ.get(info.headers_variable, "").split("\n"))
        self._headers = {name.strip(): value.strip() for name, colon, value in lines if colon} | model.header_values()
        self._rejected: _Rejections = set()
        # Whoever sets up the provider's cache in `extra_body` is left to it.
        self._prefixes = None if {"cache_control", "prompt_cache_options"} & set(model.extra_body) else Prefixes()
        self._set_up(url)

    async def complete(self, request: Request, seed: int) -> Reply:
        """Send a request. A parameter that the server rejects is left out, now and in later requests."""
        optional = self._format.OPTIONAL
        cap_is_ours = request.max_tokens == self.model.reply_tokens
        lowered: set[str] = set()
        suspected: _Rejections = set()
        repeated = False
        while True:
            body, left_out = self._accepted_body(request, self._rejected | suspected)
            response = await self._post_chat(sent := {**body, **self.model.extra_body})
            if response.ok:
                self._rejected |= suspected  # Only now is it known that they were what the server refused.
                return self._read(request, response, sent, sorted(left_out | lowered))
            error = ErrorResponse(response, sent)
            if error.is_filtered:
                return Reply(text="", filtered=True).with_usage(request)
            if error.is_too_long:
                if not cap_is_ours or (request.max_tokens or 0) <= LEAST_REPLY_TOKENS:
                    raise self._fault(error)
                # It may be the default cap, and not the harness's prompt, that the model has no room for.
                request = request.model_copy(update={"max_tokens": (request.max_tokens or 0) // 2})
                lowered = {"max_tokens"}
            elif response.status not in (400, 403, 422):
                raise self._fault(error)
            elif named := next((name for name in optional if name in body and error.names(optional[name])), None):
                if repeated or not error.may_quote(optional[named]):
                    suspected.add(self._rejection(request, named, body[named]))
                repeated = True  # A passing error that quotes one word of the prompt must not cost a parameter.
            elif not self._adapt(body, error):
                raise self._fault(error)

    async def close(self) -> None:
        """Close the connections."""
        await self._transport.close()

    @abstractmethod
    def _set_up(self, url: str) -> None:
        """Check the key, and call `_open` with the API's root and headers."""

    def _open(self, root: str, usual: Mapping[str, str], chosen: Mapping[str, str]) -> None:
        """Set up the transport, and complete the identity with all else that may choose the model.

        The user's headers win over the `usual` ones. `chosen` is the user's further settings, such as an account.
        """
        for name, value in (*usual.items(), *self._headers.items()):
            if not _HEADER_NAME.fullmatch(name):
                raise InputError(f"{name!r} cannot be the name of an HTTP header.")
            check_header_value(name, value)
        headers = {name.lower(): value for given in (usual, self._headers) for name, value in given.items()}
        self._transport = Transport(root, headers, self.model.timeout)
        self.identity = with_routing(self.identity, {**chosen, **self._headers})

    def _body(self, request: Request) -> Body:
        return {"model": self.model.served_name, **self._format.to_body(request)}

    def _adapt(self, body: Body, error: ErrorResponse) -> bool:
        """Change later bodies after a 400, if that can help. True means: send again."""
        return False

    def _takes_marks(self, body: Body) -> bool:
        """Return whether the provider's prompt cache should be told which prefixes of this body to keep."""
        return True

    async def _post_chat(self, body: Body) -> Response:
        """Post a body with marks for the prompt cache, or without if the server refuses them."""
        prefixes = self._prefixes
        if not prefixes or not self._takes_marks(body):
            return await self._transport.post(self._chat_path, body)
        head = [body.get("tools"), body.get(self._format.CONSTRAINT_PARAMETER)]
        plan, answered = prefixes.plan(head, self._format.turns(body)), False
        try:
            hinted = self._format.with_marks(body, plan.marks)
            response = await self._transport.post(self._chat_path, hinted)
            answered = response.ok
        finally:
            prefixes.finish(plan, answered)
        if hinted is not body and ErrorResponse(response, hinted).is_bad_request:  # Servers refuse marks in any words.
            response = await self._transport.post(self._chat_path, body)
            if response.ok:
                self._prefixes = None
        return response

    def _rejection(self, request: Request, parameter: str, value: object) -> tuple[str, str]:
        """Return what a refusal of this parameter covers.

        One schema says nothing about another, but all choices are alike.
        """
        alike = request.choices and parameter == self._format.CONSTRAINT_PARAMETER
        return parameter, "choices" if alike else json.dumps(value)

    def _accepted_body(self, request: Request, rejected: _Rejections) -> tuple[Body, set[str]]:
        """Return the body without the rejected parameters, and their names."""
        body = self._body(request)
        if not rejected:
            return body, set()
        refused = {name for name in self._format.OPTIONAL if self._rejection(request, name, body.get(name)) in rejected}
        if self._format.CONSTRAINT_PARAMETER in refused:
            body = self._body(constraints.in_words(request))
        return {name: value for name, value in body.items() if name not in refused}, refused

    def _read(self, request: Request, response: Response, sent: Body, rejected: list[str]) -> Reply:
        try:
            reply = self._format.from_answer(request, answer := json.loads(response.text))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise self._unreadable(ErrorResponse(response, sent), "is not a completion") from None
        # As hashes, since a router may name the model by the value of a header.
        if name := answer.get("model"):
            reply.served_by = digest(name)[:8]
        if fingerprint := answer.get("system_fingerprint"):
            reply.fingerprint = digest(fingerprint)[:8]
        reply.cut_at(request.stop)
        reply.rejected = rejected
        return reply

    def _unreadable(self, error: ErrorResponse, lack: str) -> Exception:
        if error.is_out_of_credit:  # Some routers send their errors with status 200.
            return self._fault(error)
        return TransientError(f"the server's reply {lack}: {self._quote(error.response)}", maybe_billed=True)

    def _fault(self, error: ErrorResponse) -> Exception:
        if error.response.status == 401 and not self.key and not self._headers:
            return self._missing_key()
        return error.as_exception(self.model.where, self._quote(error.response))

    def _missing_key(self) -> InputError:
        return InputError(f"{self.model.name} needs a key. Set the variable {self.key_variable}.")

    def _quote(self, response: Response) -> str:
        return without_secrets(response.text, [self.key, *self._headers.values()])


class OpenAI(Hosted):
    """OpenAI, and any server that speaks its Chat Completions or Embeddings API."""

    _format = chat_format
    _cap_name = "max_tokens"  # Every compatible server knows it; reasoning models ask for the newer name.
    _query = ""

    def most_tokens(self, text: str) -> int:
        """Return an upper bound on what embedding a text costs."""
        return len(not_blank(text).encode()) + SPECIAL_TOKENS

    async def embed(self, texts: list[str]) -> RawVectors:
        """Send a batch of texts to the Embeddings API."""
        sent = list(map(not_blank, texts))
        body = {"model": self.model.served_name, "input": sent, **self.model.extra_body}
        response = await self._transport.post(f"/embeddings{self._query}", body)
        if not response.ok:
            raise self._fault(ErrorResponse(response, body))
        try:
            answer = json.loads(response.text)
            items = sorted(answer["data"], key=lambda item: item.get("index") or 0)
            values = [list(map(float, item["embedding"])) for item in items]
            usage = answer.get("usage") or {}
            billed = int(usage.get("prompt_tokens") or usage.get("total_tokens") or 0)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self._unreadable(ErrorResponse(response, body), "holds no embeddings") from None
        # Servers count only the whole batch, and a share of that would depend on the text's neighbours.
        return RawVectors(values, [len(text.encode()) // 4 + 1 for text in sent], billed)

    def _set_up(self, url: str) -> None:
        # A server of the user's own may need no key; if it does, its 401 gives the same message.
        if not self.key and (url == self._info.url or self.model.api_key_env):
            raise self._missing_key()
        self._open_api(url, {"Authorization": f"Bearer {self.key or 'none'}"})

    def _open_api(self, root: str, credential: dict[str, str], version: str = "") -> None:
        if version:
            self._query = f"?{urlencode({'api-version': version})}"
        self._chat_path = f"/chat/completions{self._query}"
        account = {name: value for name, variable in _ACCOUNT_HEADERS.items() if (value := os.environ.get(variable))}
        chosen = account if version in ("", _USUAL_AZURE_VERSION) else account | {"api-version": version}
        self._open(root, credential | account, chosen)

    def _body(self, request: Request) -> Body:
        body = super()._body(request)
        body[self._cap_name] = body.pop("max_tokens")
        return body

    def _adapt(self, body: Body, error: ErrorResponse) -> bool:
        if "max_tokens" in body and error.says("max_completion_tokens"):
            self._cap_name = "max_completion_tokens"
            return True
        return False

    def _takes_marks(self, body: Body) -> bool:
        return len(json.dumps(body)) >= LEAST_BYTES and self._bills_cache_writes

    @cached_property
    def _bills_cache_writes(self) -> bool:
        return Price(self.model).bills_cache_writes


class Azure(OpenAI):
    """Azure OpenAI: the OpenAI format, with its own URLs and key header."""

    def _set_up(self, url: str) -> None:
        if not self.key:
            raise self._missing_key()
        resource = url.removesuffix("/openai/v1").removesuffix("/openai")
        self._open_api(
            f"{resource}/openai/deployments/{quote(self.model.served_name, safe='')}",
            {"Authorization": f"Bearer {self.key}"} if self._is_token else {"api-key": self.key},
            self.model.api_version or os.environ.get("OPENAI_API_VERSION") or _USUAL_AZURE_VERSION,
        )


class Anthropic(Hosted):
    """Anthropic's Messages API."""

    _format = messages_format
    _chat_path = "/v1/messages"

    def __init__(self, model: Model) -> None:
        if model.task == "embed":
            raise InputError(f"{model.name} cannot embed: anthropic has no embeddings. Use another provider's model.")
        super().__init__(model)

    def _set_up(self, url: str) -> None:
        if not self.key:
            raise self._missing_key()
        usual = {"Authorization": f"Bearer {self.key}", "anthropic-version": _ANTHROPIC_VERSION}
        self._open(url.removesuffix("/v1"), usual, {})


def with_routing(identity: object, headers: Mapping[str, str]) -> object:
    """Return a model's identity, completed by those headers that may choose another model."""
    lowered = {name.lower(): value for name, value in headers.items()}
    routing = sorted((name, value) for name, value in lowered.items() if not _CREDENTIAL.search(name))
    return [identity, digest(routing)] if routing else identity
