"""What all hosted providers share: keys, certificates, rejected parameters and who owns an error."""

import json
import os
import re
import ssl
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any

import httpx2

from momha.base.errors import HarnessError, InputError, StoppedError
from momha.models import constraints
from momha.models.calls import RefusedError, Reply, Request, TransientError
from momha.models.config import Model

Body = dict[str, Any]

# Room for a reasoning model to think before it answers.
_REPLY_TOKENS = 2048
_LEAST_REPLY_TOKENS = 128
_CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_OUT_OF_CREDIT = re.compile(r"insufficient_quota|credit balance|billing_error|billing_hard_limit", re.I)
_TOO_LONG = re.compile(
    r"context.(length|window|size|limit)|too long|too many tokens|max_\w*tokens\W.{0,40}(too large|maximum)", re.I
)
_FILTERED = re.compile(r"content_filter|content_policy|content management policy|invalid_prompt", re.I)


class Hosted(ABC):
    # Each parameter that a call can do without, and the words by which servers name it in an error.
    optional: dict[str, str]
    constraint_parameter: str

    def __init__(self, model: Model, base_url: str, key_variable: str, token_variable: str = "") -> None:
        """`token_variable` names a bearer token, which serves when there is no key."""
        filled = {"base_url": base_url, "reply_tokens": model.reply_tokens or _REPLY_TOKENS}
        self.model = Model(**{**model.model_dump(), **filled})
        self.identity: object = [model.name, self.model.base_url, model.extra_body]
        self.key_variable = model.api_key_env or key_variable
        key, token = (os.environ.get(name, "").strip() for name in (self.key_variable, token_variable))
        self.key, self.is_token = key or token, bool(token and not key)
        self.headers = model.header_values()
        for name, value in {token_variable if self.is_token else self.key_variable: self.key, **self.headers}.items():
            if not (f"{name}{value}".isascii() and f"{name}{value}".isprintable()):
                raise InputError(f"{name} holds a character that cannot go into an HTTP header.")
        self._rejected: set[tuple[str, str]] = set()

    def missing_key(self) -> InputError:
        return InputError(f"{self.model.name} needs a key. Set the variable {self.key_variable}.")

    def sdk_options(self) -> dict[str, Any]:
        """The HTTP client follows the proxy variables by itself, but no redirect: that would carry the key."""
        variable = next((name for name in _CA_VARIABLES if os.environ.get(name)), None)
        try:
            verify = ssl.create_default_context(cafile=os.environ[variable]) if variable else True
        except OSError as error:
            raise InputError(f"{variable} does not name a readable certificate file: {error}.") from None
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None)
        http = httpx2.AsyncClient(verify=verify, limits=limits)
        return {"http_client": http, "default_headers": self.headers, "timeout": self.model.timeout, "max_retries": 0}

    @abstractmethod
    def body(self, request: Request) -> Body: ...

    @abstractmethod
    async def post(self, body: Body) -> httpx2.Response:
        """Return the response whatever its status; raise TransientError if there is none."""

    @abstractmethod
    def parse(self, request: Request, answer: Body) -> Reply: ...

    def adapt(self, body: Body, complaint: str) -> bool:
        """A chance to change later bodies after a 400. True means: send again."""
        return False

    async def complete(self, request: Request, seed: int) -> Reply:
        cap_is_ours = request.max_tokens == self.model.reply_tokens
        while True:
            body = self._accepted_body(request)
            response = await self.post({**body, **self.model.extra_body})
            if response.is_success:
                return self._read(request, response)
            if response.status_code in (400, 403, 422) and self._learn_from(request, body, response.text):
                continue
            if cap_is_ours and _is_too_long(response) and (request.max_tokens or 0) > _LEAST_REPLY_TOKENS:
                # It may be the default cap, and not the harness's prompt, that the model has no room for.
                request = request.model_copy(update={"max_tokens": (request.max_tokens or 0) // 2})
                continue
            if response.status_code == 400 and _FILTERED.search(response.text):
                return estimate_usage(request, Reply(text="", filtered=True))
            raise self._fault(response)

    def _mark(self, request: Request, parameter: str, value: object) -> tuple[str, str]:
        """One refused schema or temperature says nothing about another, but all choices are alike."""
        alike = request.choices and parameter == self.constraint_parameter
        return parameter, "choices" if alike else json.dumps(value)

    def _accepted_body(self, request: Request) -> Body:
        body = self.body(request)
        if not self._rejected:
            return body
        refused = {name for name in self.optional if self._mark(request, name, body.get(name)) in self._rejected}
        if self.constraint_parameter in refused:
            body = self.body(constraints.in_words(request))
        return {name: value for name, value in body.items() if name not in refused}

    def _learn_from(self, request: Request, body: Body, complaint: str) -> bool:
        if _TOO_LONG.search(complaint):
            return False
        for parameter, words in self.optional.items():
            if parameter in body and re.search(words, complaint, re.I):
                self._rejected.add(self._mark(request, parameter, body[parameter]))
                return True
        return self.adapt(body, complaint)

    def _read(self, request: Request, response: httpx2.Response) -> Reply:
        try:
            reply = self.parse(request, response.json())
        except (ValueError, LookupError, TypeError, AttributeError):
            raise TransientError(f"the server's reply is not a completion: {self._quote(response)}") from None
        # A server that rejects `stop` runs past it.
        for stop in request.stop or ():
            reply.text = reply.text.partition(stop)[0]
        reply.text = reply.text.encode(errors="replace").decode()
        return reply if reply.input_tokens else estimate_usage(request, reply)

    def _fault(self, response: httpx2.Response) -> Exception:
        status = response.status_code
        said = f"HTTP {status}: {self._quote(response)}"
        if status == 401 and not self.key and not self.headers:
            return self.missing_key()
        if status == 413 or _is_too_long(response):
            return HarnessError("context", f"the request is too long for the model. {said}")
        out_of_credit = _OUT_OF_CREDIT.search(response.text)
        if (status in (408, 409, 429) or status >= 500) and not out_of_credit:
            return TransientError(said, _retry_after(response.headers))
        owner = RefusedError if status in (400, 422) and not out_of_credit else StoppedError
        return owner(f"{self.model.name} at {self.model.base_url} refused the call. {said}")

    def _quote(self, response: httpx2.Response) -> str:
        """Servers echo credentials in their errors, and errors reach traces and logs."""
        text = response.text
        for secret in filter(None, (self.key, *self.headers.values())):
            text = text.replace(secret.removeprefix("Bearer "), "[hidden]") if len(secret) > 3 else text
        return " ".join(text.split())[:400]


def _is_too_long(response: httpx2.Response) -> bool:
    return response.status_code in (400, 422) and bool(_TOO_LONG.search(response.text))


def estimate_usage(request: Request, reply: Reply) -> Reply:
    """About four bytes a token."""
    written = len((reply.text + "".join(call.model_dump_json() for call in reply.tool_calls)).encode())
    estimate = {"input_tokens": request.prompt_bytes() // 4 + 1, "output_tokens": written // 4 + 1}
    return reply.model_copy(update={**estimate, "usage_estimated": True})


def _retry_after(headers: httpx2.Headers) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return float(headers[name]) * unit
    return None
