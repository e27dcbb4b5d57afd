"""Harbor's own Python environment: finding it, asking it what needs no episode, and which variables it gets."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from momha.base.files import cache_folder
from momha.base.text import one_line
from momha.data.files.harbor_tasks import task_folders
from momha.errors import InputError, StoppedError

REGISTRY, BUBBLEWRAP = "harbor:", "bubblewrap"
TRUST = "MOMHA_HARBOR_TRUST"  # Folders whose tasks may reach outside their own machines.
PACKAGES = ("harbor==0.26.*", "dockerfile-parse==2.*")
_START = "import sys; sys.path.append(sys.argv[1]); from bridge.jobs import main; main()"
_CHECK_SECONDS = 300
ALLOW = "MOMHA_HARBOR_ALLOW"
_MODEL_SETTINGS = ("OPENAI_", "ANTHROPIC_", "AZURE_OPENAI_", "MOMHA_")
_ANY_PROGRAMS = "PATH|HOME|TMPDIR"
_DOCKERS = r"USER|LANG|SSH_AUTH_SOCK|(DOCKER|COMPOSE|BUILDKIT|BUILDX|XDG|DBUS|SSL_CERT)_\w+|(?i:\w+_proxy)"
_NEEDED_BY = {"bubblewrap": _ANY_PROGRAMS, "docker": f"{_ANY_PROGRAMS}|{_DOCKERS}"}
_TEMPLATE = re.compile(r"\$\{([^}:]+).*\}")  # Harbor's, for a whole value.
# Compose fills in $NAME and ${NAME}, and passes on a name that is given no value.
_FILLED_IN = re.compile(r"\$\$|\$\{?(\w+)")
_BARE = re.compile(r"""(?:^|[-\[{,:])[ \t]*["']?(\w+)["']?(?::[ \t]*(?:null|~)?)?[ \t\r]*(?=[\]},#]|$)""", re.MULTILINE)


def default_environment() -> str:
    """Return Docker if it is installed, and otherwise bubblewrap."""
    return "docker" if shutil.which("docker") else BUBBLEWRAP


def bridge(environment: str, **job: Any) -> tuple[list[str], bytes]:
    """Return the bridge's command, and the first line to send it."""
    command = [_python(), "-I", "-c", _START, str(Path(__file__).parent)]
    trusted = [str(Path(each).resolve()) for each in os.environ.get(TRUST, "").split(os.pathsep) if each]
    root = environment == BUBBLEWRAP and _root()
    return command, as_line({**job, "environment": environment, "root": root, "trusted": trusted})


def as_line(message: dict[str, Any]) -> bytes:
    """Return a message as the bridge reads it."""
    return json.dumps(message).encode() + b"\n"


def last_words(output: bytes) -> str:
    """Return the last line of a failed process's output."""
    return one_line(output.decode(errors="replace").strip().rpartition("\n")[2], 500) or "it gave no reason"


def check(environment: str, folders: list[Path]) -> str:
    """Check that the back end is ready and takes each of these tasks, and return Harbor's version."""
    for folder in folders:
        refuse_requests(folder)
    command, job = bridge(environment, job="check", tasks=list(map(str, folders)))
    try:
        done = subprocess.run(
            command, input=job, capture_output=True, env=for_harbor(environment), timeout=_CHECK_SECONDS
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
    """Return the folder of a registry's data set. It is fetched once, into the cache, which no proposer can read."""
    name = given.removeprefix(REGISTRY)
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?@\w[\w.:-]*", name):
        raise InputError(f"Name a Harbor data set with its version, as in {REGISTRY}terminal-context@2.0.")
    short = name.partition("@")[0].rpartition("/")[2]
    folder = cache_folder() / "harbor" / name.replace("/", "+") / short
    if not folder.is_dir():
        command = [str(Path(_python()).with_name("harbor")), "datasets", "download", name, "--output-dir"]
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
            done = subprocess.run([*command, draft], stdin=subprocess.DEVNULL, capture_output=True, env=for_harbor())
            if done.returncode or not task_folders(Path(draft, short)):
                raise StoppedError(f"Harbor could not download {name}: {last_words(done.stdout + done.stderr)}")
            Path(draft, short).rename(folder)
    return folder


def for_harbor(environment: str = "") -> dict[str, str]:
    """Return Harbor's variables: its back end's settings and keys, but never a model's."""

    def is_needed(name: str) -> bool:
        if environment in _NEEDED_BY:
            return bool(re.fullmatch(_NEEDED_BY[environment], name))
        return not name.startswith(_MODEL_SETTINGS)

    allowed = _allowed()
    return {name: value for name, value in os.environ.items() if name in allowed or is_needed(name)} | {
        "HARBOR_TELEMETRY": "0"
    }


def refuse_requests(folder: Path) -> None:
    """Refuse a task that asks for this machine's variables. Harbor's library, which we use, would not ask first."""
    try:
        settings = tomllib.loads((folder / "task.toml").read_text())
        asked = {*_in_settings({**settings, "solution": None, "metadata": None}), *_in_compose_files(folder)}
    except (OSError, ValueError) as error:
        raise InputError(f"{folder} is not a Harbor task: {error}") from None
    if names := ",".join(sorted(asked - _allowed())):
        raise InputError(
            f"The task {folder} asks for this machine's variables {names}, which its agent or tests could then read. "
            f"Leave the task out, or allow them with {ALLOW}={names}."
        )


def _place(variable: str, name: str) -> Path:
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    return Path(os.environ.get(variable) or data / "momha" / name).absolute()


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


def _allowed() -> set[str]:
    return set(os.environ.get(ALLOW, "").replace(",", " ").split())


def _in_settings(value: object, table: str = "") -> Iterator[str]:
    if isinstance(value, list):
        for each in value:
            yield from _in_settings(each, table)
    elif isinstance(value, dict):
        for name, each in value.items():
            yield from _in_settings(each, table or (name if name in ("env", "headers") else ""))
    elif isinstance(value, str) and table == "headers":
        yield from re.findall(r"\$\{(\w+)", value)
    elif isinstance(value, str) and table and (template := _TEMPLATE.fullmatch(value)):
        yield template[1]


def _in_compose_files(folder: Path) -> Iterator[str]:
    """Yield the variables that Compose files name and that are set here. Compose may include any file nearby."""
    for home in {file.parent for file in folder.glob("*/docker-compose.y*ml")}:
        for file in filter(Path.is_file, (*home.rglob("*.y*ml"), *home.rglob("*.env"))):
            text = file.read_text(errors="replace")
            yield from {*_FILLED_IN.findall(text), *_BARE.findall(text)} & os.environ.keys()
