"""Which of this machine's variables Harbor gets, and which a task may ask it for."""

import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

from momha.base.errors import InputError

ALLOW = "MOMHA_HARBOR_ALLOW"
_MODEL_SETTINGS = ("OPENAI_", "ANTHROPIC_", "AZURE_OPENAI_", "MOMHA_")
_ANY_PROGRAMS = "PATH|HOME|TMPDIR"
_DOCKERS = r"USER|LANG|SSH_AUTH_SOCK|(DOCKER|COMPOSE|BUILDKIT|BUILDX|XDG|DBUS|SSL_CERT)_\w+|(?i:\w+_proxy)"
_NEEDED_BY = {"bubblewrap": _ANY_PROGRAMS, "docker": f"{_ANY_PROGRAMS}|{_DOCKERS}"}
_TEMPLATE = re.compile(r"\$\{([^}:]+).*\}")  # Harbor's, for a whole value.
# Compose fills in $NAME and ${NAME}, and passes on a name that is given no value.
_FILLED_IN = re.compile(r"\$\$|\$\{?(\w+)")
_BARE = re.compile(r"""(?:^|[-\[{,:])[ \t]*["']?(\w+)["']?(?::[ \t]*(?:null|~)?)?[ \t\r]*(?=[\]},#]|$)""", re.MULTILINE)


def _allowed() -> set[str]:
    return set(os.environ.get(ALLOW, "").replace(",", " ").split())


def for_harbor(environment: str = "") -> dict[str, str]:
    """A back end needs its settings and keys, but never a model's. What Harbor lacks, no task can get from it."""

    def is_needed(name: str) -> bool:
        if environment in _NEEDED_BY:
            return bool(re.fullmatch(_NEEDED_BY[environment], name))
        return not name.startswith(_MODEL_SETTINGS)

    allowed = _allowed()
    return {name: value for name, value in os.environ.items() if name in allowed or is_needed(name)} | {
        "HARBOR_TELEMETRY": "0"
    }


def refuse_requests(folder: Path) -> None:
    """Harbor's command line asks the user first. Its library, which we use, does not."""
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
    """Only names that are set here: Harbor fills in others itself. Compose may include any file beside its own."""
    for home in {file.parent for file in folder.glob("*/docker-compose.y*ml")}:
        for file in filter(Path.is_file, (*home.rglob("*.y*ml"), *home.rglob("*.env"))):
            text = file.read_text(errors="replace")
            yield from {*_FILLED_IN.findall(text), *_BARE.findall(text)} & os.environ.keys()
