"""A real Ray cluster on this machine, in a network namespace with only loopback. The benchmark uses it too."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

from support import wait_until

INSIDE = "MOMHA_RAY_NAMESPACE"
ADDRESS = "127.0.0.2:6379"
_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"
_OWN_PROCESSES = ["--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
_ISOLATE = ["unshare", "--net", *_OWN_PROCESSES, *["--map-root-user"] * (os.geteuid() != 0)]
_START = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--object-store-memory=100000000"]
# The file keeps Ray from asking the clouds' metadata addresses.
_BOOT = 'mkdir -p "$HOME" "$TMPDIR" && echo "max_workers: 0" > "$HOME/ray_bootstrap_config.yaml" && cd && "$@"'


def obstacle():
    """Why this machine cannot run the cluster, if it cannot."""
    if not find_spec("ray"):
        return "needs the extra 'ray'"
    if not all(shutil.which(name, path=_PATH) for name in ("ip", "ss", "unshare")):
        return "needs ip, ss and unshare"
    return "needs namespaces" if subprocess.run([*_ISOLATE, "true"], capture_output=True).returncode else None


def run_isolated(command, environment=(), **options):
    """With an emptied environment and a scratch home. Every process that it starts ends with it."""
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        own = {"HOME": home, "PATH": _PATH, INSIDE: "1", "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
        own["RAY_ENABLE_AUTO_CONNECT"] = "0"
        inside = ["sh", "-c", 'ip link set lo up && "$@"', "sh", *command]
        return subprocess.run([*_ISOLATE, *inside], env=own | dict(environment), cwd=home, **options)


class Node:
    """To a worker node, the driver's home, and so its cache, data and runs, is an empty disk of the node's own."""

    def __init__(self, number, token, environment):
        self.address, disk = f"127.0.0.{number}", Path(os.environ["HOME"])
        self.home, self.scratch = disk / f"n{number}", disk / f"n{number}/tmp"
        self._log = disk / f"n{number}.log"
        command = [*_START, f"--node-ip-address={self.address}"]
        command += [f"--min-worker-port={10_000 + 500 * number}", f"--max-worker-port={10_499 + 500 * number}"]
        if ADDRESS.startswith(f"{self.address}:"):  # The driver's node, which does no work.
            command = ["sh", "-c", _BOOT, "sh", *command, "--head", "--num-cpus=0", "--include-dashboard=false"]
            command += [f"--temp-dir={disk}/ray"]
        else:
            script = f'mount -t tmpfs none "{disk}" && {_BOOT}'
            command = ["unshare", *_OWN_PROCESSES, "sh", "-c", script, "sh", *command]
            command += [f"--address={ADDRESS}", "--num-cpus=1"]
        own = {"HOME": self.home, "TMPDIR": self.scratch, "PATH": _PATH, "PYTHONPATH": os.environ["PYTHONPATH"]}
        own |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "", "HF_HUB_OFFLINE": "1"}
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                command, env=own | token | environment, stdout=log, stderr=log, start_new_session=True
            )

    def ready(self):
        wait_until(lambda: "Ray runtime started" in self._log.read_text() or self.process.poll() is not None, 120)
        assert self.process.poll() is None, self._log.read_text()
        return self

    def sees(self, path):
        """That path on the node's disk."""
        [first] = Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().split()
        return Path(f"/proc/{first}/root{path}")

    def kill(self):
        """For a worker node, all of its processes at once, as in a power cut."""
        self.process.kill()
        self.process.wait()


@contextmanager
def cluster():
    """Starts the head, and yields a function that adds a worker node."""
    assert os.environ.get(INSIDE), "Ray listens on every interface, so it starts only through run_isolated"
    token, nodes = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(16)}, []
    os.environ.update(token)
    with ExitStack() as held:

        def add(**environment):
            nodes.append(node := Node(2 + len(nodes), token, {"PYTHONUNBUFFERED": "1"} | environment))
            held.callback(node.kill)
            return node

        add().ready()
        yield add
