"""`--ray local`: a cluster of one node, kept by a process that has none of our keys and ends when its stdin does."""

import atexit
import os
import secrets
import shutil
import site
import subprocess
import sys
import tempfile
from pathlib import Path

from momha.base.errors import StoppedError
from momha.base.storage import cache_folder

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


def start() -> tuple[str, str]:
    """Its address and its token."""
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
