"""What the server answers."""

import asyncio
import logging
import math
import socket
import time
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic_core import from_json

from momha.base.errors import BudgetError, HarnessError, InputError, StoppedError
from momha.base.tasking import gather
from momha.base.text import plain
from momha.deploy import chat_api
from momha.deploy.access import RefusalError, admit
from momha.deploy.engine import FILTERED, Engine, result_of
from momha.deploy.supplying import Example, inputs_of
from momha.sandbox.outcome import Outcome

_MOST_WAITING = 2048  # Examples, in all requests together.
_LARGEST_BATCH = 1000
_TOO_LONG = ("context", "tokens")
_LOG = logging.getLogger("momha.serve")


class Routes:
    def __init__(self, engine: Engine, model: str, token: str, max_bytes: int, idle_seconds: float) -> None:
        self._engine, self._token, self._max_bytes, self._idle_seconds = engine, token, max_bytes, idle_seconds
        self._model = {"id": model, "object": "model", "created": int(time.time()), "owned_by": "momha"}
        self._model |= engine.bundle.manifest.verdict_fields()
        self._name, self._waiting = model, 0

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._guarded], client_max_size=self._max_bytes + 1)
        app.router.add_get("/health", self._health)
        app.router.add_post("/predict", self._predict)
        app.router.add_post("/v1/chat/completions", self._chat)
        app.router.add_get("/v1/models", self._models)
        app.router.add_get("/v1/models/{name:.+}", self._one_model)
        return app

    @web.middleware
    async def _guarded(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        _drop_if_unread(request, self._idle_seconds)
        try:
            admit(request.headers, self._token, is_public=request.path == "/health")
            return await handler(request)
        except RefusalError as error:
            return _error(error.status, error.code, str(error), retry=error.status == 429)
        except web.HTTPException as error:
            hint = "POST to /v1/chat/completions or /predict."
            return _error(error.status, error.reason.lower().replace(" ", "_"), f"{error.reason}. {hint}")
        except InputError as error:
            return _error(400, "invalid_request", str(error))
        except HarnessError as error:
            if error.kind in _TOO_LONG:
                return _error(400, "context_length_exceeded", str(error))
            return _error(500, "harness_failed", str(error))
        except BudgetError as error:
            return _error(429, "insufficient_quota", str(error))
        except StoppedError as error:  # Its words may name the operator's endpoints and files.
            _LOG.error("%s", plain(str(error)))
            return _error(502, "provider_failed", "The model's provider or the server failed. Its log says how.")

    async def _health(self, _: web.Request) -> web.Response:
        return _json({"status": "ok"})

    async def _models(self, _: web.Request) -> web.Response:
        return _json({"object": "list", "data": [self._model]})

    async def _one_model(self, request: web.Request) -> web.Response:
        if request.match_info["name"] != self._name:
            raise RefusalError(404, "model_not_found", f"This server's one model is {self._name}.")
        return _json(self._model)

    async def _chat(self, request: web.Request) -> web.Response:
        asked = chat_api.ChatRequest.read(await self._body(request))
        outcome = await self._run_one(asked.example(self._engine.task))
        if asked.stream:
            return web.Response(body=chat_api.events(self._name, outcome, asked), content_type="text/event-stream")
        return _json(chat_api.completion(self._name, outcome))

    async def _predict(self, request: web.Request) -> web.Response:
        body = await self._body(request)
        if not isinstance(body, list):
            if (outcome := await self._run_one(body)).failure:
                raise RefusalError(400, "content_filter", FILTERED.message)
            return _json(_with_usage(outcome))
        if len(body) > _LARGEST_BATCH:
            raise InputError(f"Send at most {_LARGEST_BATCH:,} examples in one request.")
        return _json(list(map(_with_usage, await self._run(body))))

    async def _run_one(self, example: Example) -> Outcome:
        """A filtered reply is returned, as each route reports that in its own way."""
        (outcome,) = await self._run([example])
        if outcome.failure and outcome.failure != FILTERED:
            raise HarnessError(outcome.failure.kind, outcome.failure.message)
        return outcome

    async def _run(self, examples: list[Example]) -> list[Outcome]:
        rows = [inputs_of(example, self._engine.task) for example in examples]
        if self._waiting + len(rows) > _MOST_WAITING:
            raise RefusalError(429, "rate_limit_exceeded", "Too many requests are waiting. Try again shortly.")
        self._waiting += len(rows)
        try:
            return await gather(map(self._engine.run, rows))
        except InputError as error:  # Such as a missing key: the operator's to mend, not the client's.
            raise StoppedError(str(error)) from None
        finally:
            self._waiting -= len(rows)

    async def _body(self, request: web.Request) -> Any:
        too_large = RefusalError(413, "request_too_large", f"The request is over {self._max_bytes:,} bytes.")
        if (request.content_length or 0) > self._max_bytes:
            raise too_large
        try:
            async with asyncio.timeout(self._idle_seconds):
                return from_json(await request.read(), allow_inf_nan=False)
        except web.HTTPRequestEntityTooLarge:
            raise too_large from None
        except TimeoutError:
            raise RefusalError(408, "request_timeout", "The request's body did not arrive.") from None
        except (ValueError, web.RequestPayloadError) as error:
            raise InputError(f"The request's body is not JSON: {error}.") from None


def _drop_if_unread(request: web.Request, seconds: float) -> None:
    """Have Linux close the connection of a client that stops reading its answers."""
    if request.transport and hasattr(socket, "TCP_USER_TIMEOUT"):
        connection = request.transport.get_extra_info("socket")
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, math.ceil(1000 * seconds))


def _with_usage(outcome: Outcome) -> dict[str, Any]:
    return {**result_of(outcome), "usage": chat_api.usage(outcome)}


def _json(value: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(body=chat_api.as_json(value), status=status, headers=headers, content_type="application/json")


def _error(status: int, code: str, message: str, retry: bool = False) -> web.Response:
    """The SDKs heed `x-should-retry`. A failed harness would fail and be paid for again, and a provider was retried."""
    kind = "invalid_request_error" if status < 500 else "server_error"
    headers = {"x-should-retry": str(retry).lower()} | ({"WWW-Authenticate": "Bearer"} if status == 401 else {})
    return _json({"error": {"message": message, "type": kind, "param": None, "code": code}}, status, headers)
