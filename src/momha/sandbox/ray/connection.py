"""Joining a Ray cluster, or starting one on this machine. A process stays in it until it ends, as Ray's own do."""

import atexit
import logging
import os
import re
import secrets
import shutil
import site
import socket
import subprocess
import sys
import tempfile
import threading
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from momha.base.files import cache_folder
from momha.base.text import one_line
from momha.errors import InputError, StoppedError

_ADDRESS = re.compile(r"(?:\[([\da-fA-F:]+)\]|([\w.-]+)):(\d{1,5})")
_ANSWER_SECONDS = 10
_PASSED_ON = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "TMPDIR")
_SAFE = {
    "RAY_AUTH_MODE": "token",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, this keeps Ray to loopback on Linux too.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "HF_HUB_OFFLINE": "1",  # The driver has fetched the weights.
}
_LONGEST_PARENT = 20  # Ray puts sockets deep in its folder, and their paths may have 103 bytes.
_STORE_BYTES = 512 * 2**20
_READY = "ready at "
_joining = threading.Lock()
_joined_as: set[str] = set()


def connect(address: str) -> None:
    """Join the cluster at HOST:PORT, `auto` or `local`, unless this process is in it already."""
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
    """Return whether the cluster admits only those who hold its token. Ray's nodes and clients must agree on that."""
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
        address, token = _start_local()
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


def _start_local() -> tuple[str, str]:
    """Start a cluster of one node, and return its address and its token."""
    import ray

    usual, token = tempfile.gettempdir(), secrets.token_hex(32)
    home = Path(tempfile.mkdtemp(prefix="momha-", dir=usual if len(usual) <= _LONGEST_PARENT else "/tmp"))
    # Without this file, Ray asks the clouds' metadata addresses where it is, even with usage statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ} | _SAFE
    environment |= {"HOME": str(home), "RAY_AUTH_TOKEN": token, "PYTHONUSERBASE": site.getuserbase()}
    environment["XDG_CACHE_HOME"] = str(cache_folder().parent.absolute())
    keeper = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment,
        cwd=home,
        text=True,
        errors="replace",
        start_new_session=True,
    )

    @atexit.register
    def stop() -> None:
        ray.shutdown()
        assert keeper.stdin
        keeper.stdin.close()
        keeper.wait()

    line = ""
    for line in keeper.stdout or ():
        if line.startswith(_READY):
            return line.removeprefix(_READY).strip(), token
    raise StoppedError(f"The local Ray cluster did not start: {line.strip()}")


def _keep() -> None:
    """Keep the local cluster, in a process that has none of our keys, until its stdin ends."""
    import ray

    try:
        ray.init(
            "local",
            include_dashboard=False,
            log_to_driver=False,
            num_gpus=0,
            resources={"TPU": 0},  # Ray asks a metadata address about any that it finds.
            object_store_memory=_STORE_BYTES,
            _temp_dir=os.getcwd(),
        )
        print(f"{_READY}{ray.get_runtime_context().gcs_address}", flush=True)
        sys.stdin.read()
    finally:
        ray.shutdown()
        shutil.rmtree(os.getcwd(), ignore_errors=True)


if __name__ == "__main__":
    _keep()
