"""Finding Harbor's own Python environment, and asking it for whatever needs no episode."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from momha.base.errors import InputError, StoppedError
from momha.base.storage import cache_folder
from momha.base.text import one_line
from momha.tasks.files.harbor_tasks import task_folders
from momha.tasks.kinds.terminal import host_variables

REGISTRY, BUBBLEWRAP = "harbor:", "bubblewrap"
TRUST = "MOMHA_HARBOR_TRUST"  # Folders whose tasks may reach outside their own machines.
PACKAGES = ("harbor==0.26.*", "dockerfile-parse==2.*")
_START = "import sys; sys.path.append(sys.argv[1]); from bridge.jobs import main; main()"
_CHECK_SECONDS = 300


def _place(variable: str, name: str) -> Path:
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    return Path(os.environ.get(variable) or data / "momha" / name).absolute()


def default_environment() -> str:
    return "docker" if shutil.which("docker") else BUBBLEWRAP


def _python() -> str:
    folder = _place("MOMHA_HARBOR", "harbor")
    if not os.access(folder / "bin/python", os.X_OK):
        steps = [["python3.12", "-m", "venv", str(folder)], [str(folder / "bin/pip"), "install", *PACKAGES]]
        raise InputError(
            "Terminal tasks need Harbor, in a Python 3.12 environment of its own. Name one in MOMHA_HARBOR, or make "
            f"it: {' && '.join(map(shlex.join, steps))}"
        )
    return str(folder / "bin/python")


def _root() -> str:
    root = _place("MOMHA_HARBOR_ROOT", "debian")
    if not (shutil.which("bwrap") and (root / "usr/bin/bash").exists()):
        raise InputError(
            "The bubblewrap environment needs bwrap and a Debian root. Name one in MOMHA_HARBOR_ROOT, or make it: "
            f"mkdir -p {shlex.quote(str(root))} && sudo apt-get install bubblewrap debootstrap && "
            f"sudo debootstrap --variant=minbase bookworm {shlex.quote(str(root))}"
        )
    return str(root)


def bridge(environment: str, **job: Any) -> tuple[list[str], bytes]:
    """The bridge's command, and the first line to send it."""
    command = [_python(), "-I", "-c", _START, str(Path(__file__).parent)]
    trusted = [str(Path(each).resolve()) for each in os.environ.get(TRUST, "").split(os.pathsep) if each]
    root = environment == BUBBLEWRAP and _root()
    return command, as_line({**job, "environment": environment, "root": root, "trusted": trusted})


def as_line(message: dict[str, Any]) -> bytes:
    return json.dumps(message).encode() + b"\n"


def last_words(output: bytes) -> str:
    return one_line(output.decode(errors="replace").strip().rpartition("\n")[2], 500) or "it gave no reason"


def check(environment: str, folders: list[Path]) -> str:
    """That the back end is ready and takes each of these tasks. Gives Harbor's version."""
    for folder in folders:
        host_variables.refuse_requests(folder)
    command, job = bridge(environment, job="check", tasks=list(map(str, folders)))
    try:
        done = subprocess.run(
            command, input=job, capture_output=True, env=host_variables.for_harbor(environment), timeout=_CHECK_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"Harbor did not answer: {error}.") from None
    if done.returncode or not done.stdout:
        raise InputError(f"Harbor did not start: {last_words(done.stderr)}. It needs {' and '.join(PACKAGES)}.")
    answer = json.loads(done.stdout)
    if "refused" in answer:
        raise InputError(answer["refused"])
    return str(answer["version"])


def download(given: str) -> Path:
    """The folder of a registry's data set. It is fetched once, into the cache, which no proposer can read."""
    name = given.removeprefix(REGISTRY)
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?@\w[\w.:-]*", name):
        raise InputError(f"Name a Harbor data set with its version, as in {REGISTRY}terminal-bench@2.0.")
    short = name.partition("@")[0].rpartition("/")[2]
    folder = cache_folder() / "harbor" / name.replace("/", "+") / short
    if not folder.is_dir():
        command = [str(Path(_python()).with_name("harbor")), "datasets", "download", name, "--output-dir"]
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
            done = subprocess.run(
                [*command, draft], stdin=subprocess.DEVNULL, capture_output=True, env=host_variables.for_harbor()
            )
            if done.returncode or not task_folders(Path(draft, short)):
                raise StoppedError(f"Harbor could not download {name}: {last_words(done.stdout + done.stderr)}")
            Path(draft, short).rename(folder)
    return folder
