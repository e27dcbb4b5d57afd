"""`momha.serve`: a shipped harness behind an OpenAI-compatible endpoint and a plain JSON one."""

import sys
import threading
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web
from pydantic import Field, PositiveInt

from momha.base.errors import InputError
from momha.base.options import Options
from momha.base.storage import PathLike
from momha.base.text import plain
from momha.deploy.access import token_for
from momha.deploy.bundle import read_bundle
from momha.deploy.engine import Engine
from momha.deploy.loading import engine_for
from momha.deploy.resident import Resident
from momha.deploy.routes import Routes
from momha.deploy.verdicts import WithVerdict

_BACKLOG = 1024
_SECONDS_TO_FINISH = 20
_SECONDS_TO_LINGER = 10  # For the rest of a refused request, so that its client can read why.


class _Listening(Options):
    host: str
    port: int = Field(ge=0, lt=2**16)
    max_request_kb: PositiveInt
    idle_timeout: float = Field(gt=0, le=86_400)


class Address(WithVerdict):
    url: str
    model: str
    needs_token: bool
    endpoints: list[str]  # Each model, with where its requests go.

    def in_words(self) -> str:
        token = ", with a token" if self.needs_token else ""
        return (
            f"Serving {self.model} at {self.url}{token}. Ctrl-C stops it.\n"
            f"  OpenAI base URL: {self.url}/v1\n  Plain JSON: POST {self.url}/predict\n"
            f"It asks {', '.join(self.endpoints)}.\n{self.verdict_note}"
        )


def serve(
    folder: PathLike,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token_env: str | None = None,
    max_request_kb: int = 1024,
    idle_timeout: float = 20,
    concurrency: int = 64,
    wait: bool = True,
    **settings: Any,
) -> "Server":
    """Serve until interrupted; or with `wait=False`, until the server that is returned is closed.

    Port 0 takes a free one. A client has `idle_timeout` seconds for a request's head, and as many for its body.
    The other keywords are those of `load`.
    """
    host = "127.0.0.1" if host == "localhost" else host
    listening = _Listening(host=host, port=port, max_request_kb=max_request_kb, idle_timeout=idle_timeout)
    token = token_for(listening.host, token_env)
    bundle = read_bundle(Path(folder))
    server = Server(engine_for(bundle, None, concurrency=concurrency, **settings), listening, token)
    if wait:
        print(plain(server.address.in_words()), file=sys.stderr)
        server.wait()
    return server


class Server(Resident):
    def __init__(self, engine: Engine, listening: _Listening, token: str) -> None:
        self._closed = threading.Event()
        self.address = self._open(partial(_listen, engine, listening, token))
        self.url = self.address.url

    def wait(self) -> None:
        with self:
            while not self._closed.wait(1):  # On Windows, Ctrl-C cannot end a wait that has no time-out.
                pass

    def close(self) -> None:
        """Requests under way are answered first."""
        super().close()
        self._closed.set()


async def _listen(engine: Engine, listening: _Listening, token: str, held: AsyncExitStack) -> Address:
    await held.enter_async_context(engine)
    routes = Routes(engine, engine.task.name, token, listening.max_request_kb * 1024, listening.idle_timeout)
    runner = web.AppRunner(
        routes.application(),
        access_log=None,
        auto_decompress=False,
        handler_cancellation=True,  # Nothing more is paid for a client that has left.
        keepalive_timeout=listening.idle_timeout,  # Until a whole head has come, however it trickles.
        lingering_time=min(listening.idle_timeout, _SECONDS_TO_LINGER),
        shutdown_timeout=_SECONDS_TO_FINISH,
    )
    await runner.setup()
    held.push_async_callback(runner.cleanup)
    try:
        await web.TCPSite(runner, listening.host, listening.port, backlog=_BACKLOG).start()
    except OSError as error:
        raise InputError(
            f"Cannot listen on {listening.host}, port {listening.port}: {error.strerror}. Try another --port or --host."
        ) from None
    host, port, *_ = runner.addresses[0]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    return Address(
        url=url,
        model=engine.task.name,
        needs_token=bool(token),
        endpoints=engine.endpoints,
        **engine.bundle.manifest.verdict_fields(),
    )
