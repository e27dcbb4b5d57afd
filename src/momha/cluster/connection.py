"""Joining a Ray cluster. A process joins one, and stays until it ends, as Ray's own programs do."""

import logging
import os
import re
import socket
import threading
from importlib.util import find_spec
from typing import Any

from momha.base.errors import InputError
from momha.base.text import one_line
from momha.cluster import local

_ADDRESS = re.compile(r"(?:\[([\da-fA-F:]+)\]|([\w.-]+)):(\d{1,5})")
_ANSWER_SECONDS = 10
_joining = threading.Lock()
_joined_as: set[str] = set()


def connect(address: str) -> None:
    if address not in ("local", "auto") and not _ADDRESS.fullmatch(address):
        raise InputError("--ray takes the HOST:PORT of a cluster that this machine is a node of, auto, or local.")
    if not find_spec("ray"):
        raise InputError("--ray needs the extra 'ray'. In momha's folder run: pip install '.[ray]'.")
    with _joining:
        import ray

        if not ray.is_initialized():
            _joined_as.clear()
            _join(address)
            _joined_as.add(address)
        elif address not in ("auto", ray.get_runtime_context().gcs_address, *_joined_as):
            raise InputError("This process has joined another Ray cluster. Use that one with ray='auto'.")


def has_token(address: str) -> bool:
    """Whether the cluster admits only those who hold its token. Ray's nodes and clients must agree on that."""
    return address == "local" or os.environ.get("RAY_AUTH_MODE", "").lower() == "token"


def _join(address: str) -> None:
    from unittest.mock import patch

    import ray
    from ray._private import ray_constants, utils, worker

    if found := _ADDRESS.fullmatch(address):
        try:  # Ray itself would keep trying for minutes.
            socket.create_connection((found[1] or found[2], int(found[3])), _ANSWER_SECONDS).close()
        except (OSError, OverflowError, UnicodeError) as error:
            raise InputError(f"No Ray cluster answers at {address}: {error}.") from None
    elif address == "local":
        address, token = local.start()
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=token)
        ray_constants.ENABLE_RAY_CLUSTER = False  # The driver listens too, and this keeps it to loopback.
        core: Any = ray._raylet
        core.Config.initialize("")  # Both of these have kept what the environment said before.
        core.AuthenticationTokenLoader.instance().reset_cache()
    # Ray has no options for these. It would print its warnings among our JSON, give the cluster our command line
    # with any --header in it, and under `uv run` upload the working folder with any answers in it.
    worker._worker_logs_enabled = False
    with (
        patch.object(utils, "get_entrypoint_name", lambda: "momha"),
        patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
    ):
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise InputError(f"Cannot join the Ray cluster at {address}: {one_line(error, 600)}") from None
