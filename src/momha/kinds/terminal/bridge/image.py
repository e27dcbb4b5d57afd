# mypy: disable-error-code="import-not-found, import-untyped"
"""The part of a task's image that a Debian root can honour. Anything else is refused."""

import io
import posixpath
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dockerfile_parse import DockerfileParser

from . import RefusedError

# Read-only, so that an agent cannot change the programs that the tests run.
SYSTEM = ("usr", "etc", "var", "bin", "sbin", "lib", "lib32", "lib64", "libx32")
_USUAL_FOLDERS = ("app", "tmp", "root", "home", "opt", "srv", "mnt", "run", "logs", "tests", "solution")
_WITHOUT_EFFECT = ("COMMENT", "LABEL", "CMD", "EXPOSE")  # Harbor runs no CMD.
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(frozen=True)
class Copy:
    """A COPY step."""

    source: Path
    target: str


@dataclass(frozen=True)
class Run:
    """A RUN step."""

    command: str
    workdir: str
    variables: dict[str, str]


@dataclass
class Image:
    """What a task's Dockerfile asks for."""

    workdir: str = "/"
    variables: dict[str, str] = field(default_factory=lambda: {"PATH": _PATH, "HOME": "/root"})
    writable: set[str] = field(default_factory=lambda: set(_USUAL_FOLDERS))
    steps: list[Copy | Run] = field(default_factory=list)

    def place(self, path: str) -> str:
        """Return a path as an absolute one, and refuse one in the shared system."""
        whole = posixpath.normpath(posixpath.join(self.workdir, path))
        if (top := whole.lstrip("/").partition("/")[0]) in (*SYSTEM, "proc", "dev", "sys", ""):
            raise ValueError(f"{whole} is read-only")
        self.writable.add(top)
        return whole

    def enter(self, path: str) -> None:
        """Make a folder the working one."""
        self.workdir = "/" if path == "/" else self.place(path)
        self.steps.append(Run(f"mkdir -p {shlex.quote(self.workdir)}", "/", dict(self.variables)))


def refusal(folder: Path, reason: object) -> RefusedError:
    """Return the error for a task that needs Docker."""
    return RefusedError(f"The bubblewrap environment cannot run {folder.parent}: {reason}. Use --environment docker.")


def check_task(task: Any, root: Path) -> None:
    """Refuse a task that bubblewrap cannot run."""
    folder, config = task.paths.environment_dir, task.config
    read_image(folder, config.environment, root)
    phases = (config.environment, config.agent, config.verifier)
    if any(each.network_mode and each.network_mode.value != "no-network" for each in phases):
        raise refusal(folder, 'it may need a network, as its task.toml does not say network_mode = "no-network"')
    if any(each.user not in (None, "root", 0) for each in (config.agent, config.verifier)):
        raise refusal(folder, "it needs a user other than root")
    if config.verifier.environment or getattr(config.verifier.environment_mode, "value", "") == "separate":
        raise refusal(folder, "its tests need an environment of their own")


def read_image(folder: Path, config: Any, root: Path) -> Image:
    """Read a task's Dockerfile, or refuse it."""
    try:
        return _read(folder, config, _names_of(root))
    except (ValueError, OSError) as error:
        raise refusal(folder, error) from None


def _names_of(root: Path) -> list[str]:
    release = dict(re.findall(r'^(\w+)="?([^"\n]*)', (root / "usr/lib/os-release").read_text(), re.MULTILINE))
    tags = [release[name] for name in ("VERSION_CODENAME", "VERSION_ID") if name in release]
    return [f"{release['ID']}:{tag}{slim}" for tag in tags for slim in ("", "-slim")]


def _read(folder: Path, config: Any, names: list[str]) -> Image:
    if config.docker_image:
        raise ValueError(f"it needs the image {config.docker_image}")
    if config.gpus or config.tpu or config.mcp_servers or config.os.value != "linux":
        raise ValueError("it needs an accelerator, an MCP server or another system")
    if other := [*folder.glob("docker-compose.y*ml"), *folder.glob(".dockerignore")]:
        raise ValueError(f"it has a {other[0].name}")
    parsed = DockerfileParser(fileobj=io.BytesIO((folder / "Dockerfile").read_bytes())).structure
    lines = [(line["instruction"], line["value"]) for line in parsed if line["instruction"] not in _WITHOUT_EFFECT]
    if not lines or lines[0][0] != "FROM" or lines[0][1] not in names:
        raise ValueError(f"its Dockerfile does not start FROM one of {', '.join(names)}")
    image = Image()
    for instruction, value in lines[1:]:
        if not _add(image, instruction, value, folder):
            raise ValueError(f"its Dockerfile has {instruction} {value:.80}")
    if config.workdir:
        image.enter(config.workdir)
    return image


def _add(image: Image, instruction: str, value: str, folder: Path) -> bool:
    if value.startswith(("--", "[")) or "<<" in value:
        return False
    if instruction == "RUN":
        image.steps.append(Run(value, image.workdir, dict(image.variables)))
        return True
    words = [] if re.search(r"[$*?\[]", value) else shlex.split(value)
    if instruction == "WORKDIR" and len(words) == 1:
        image.enter(words[0])
    elif instruction == "ENV" and words and all("=" in word for word in words):
        image.variables.update(word.partition("=")[::2] for word in words)
    elif instruction == "COPY" and len(words) > 1:
        for name in words[:-1]:
            source = (folder / name.lstrip("/")).resolve(strict=True)
            if not source.is_relative_to(folder.resolve()):
                raise ValueError(f"{name} is outside its environment folder")
            into = source.is_file() and words[-1].endswith(("/", "."))
            image.steps.append(Copy(source, image.place(posixpath.join(words[-1], source.name) if into else words[-1])))
    else:
        return False
    return True
