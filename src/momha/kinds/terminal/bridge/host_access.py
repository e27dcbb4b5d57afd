# mypy: disable-error-code="import-untyped"
"""Refuses a task that reaches this machine's files, devices or network, or runs a program on it.

Compose has many ways to do so, and gains more. So only the settings that are known to stay inside pass.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from . import RefusedError

_INSIDE = """attach cap_drop command container_name cpu_count cpu_shares cpus cpuset depends_on deploy dns dns_opt
dns_search domainname entrypoint environment expose group_add healthcheck hostname image init labels links mem_limit
mem_reservation memswap_limit networks pids_limit platform profiles pull_policy read_only restart scale shm_size
stdin_open stop_grace_period stop_signal tmpfs tty ulimits user working_dir"""
_INSIDE_A_BUILD = {"args", "dockerfile_inline", "labels", "no_cache", "platforms", "pull", "shm_size", "tags", "target"}
_HARBORS_FOLDER = re.compile(r"\$\{(?:CONTEXT_DIR|HOST_(?:VERIFIER_LOGS|AGENT_LOGS|ARTIFACTS)_PATH)\}")


def refuse_access(folder: Path) -> None:
    """Refuse a task whose Compose files reach outside its machine."""
    if not (folder / "instruction.md").resolve().is_relative_to(folder.resolve()):
        raise _refusal(folder, "its instruction.md links to a file outside it")
    for file in folder.glob("*/docker-compose.y*ml"):
        try:
            reaching = sorted(set(_reaching(yaml.safe_load(file.read_text()) or {}, file.parent)))
        except (yaml.YAMLError, OSError, ValueError, TypeError, AttributeError) as error:
            raise _refusal(
                folder, f"its Compose file cannot be checked ({' '.join(str(error).split()):.200})"
            ) from None
        if reaching:
            raise _refusal(folder, f"its Compose file has {', '.join(reaching)}")


def _refusal(folder: Path, reason: str) -> RefusedError:
    return RefusedError(
        f"The task {folder} may reach outside its own machine: {reason}. "
        f"Leave it out, or read it and allow it with MOMHA_HARBOR_TRUST={folder}."
    )


def _reaching(compose: dict[str, Any], home: Path) -> Iterator[str]:
    for key, value in compose.items():
        if key == "services":
            for service in value.values():
                for name, setting in (service or {}).items():
                    if not _stays_inside(name, setting, home):
                        yield f"{name}: {setting!s:.80}"
        elif key in ("volumes", "networks"):
            for name, settings in (value or {}).items():
                plain = dict(settings or {})
                if plain.pop("driver", "local") not in ("local", "bridge") or plain.keys() - {"internal", "ipam"}:
                    yield f"{key}: {name}"
        elif key not in ("version", "name") and not key.startswith("x-"):
            yield key


def _stays_inside(name: str, setting: Any, home: Path) -> bool:
    match name, setting:
        case "volumes", list():
            return all(_is_own_volume(volume, home) for volume in setting)
        case "build", dict():
            paths = (setting.get("context", "."), setting.get("dockerfile", "."))
            known = setting.keys() <= _INSIDE_A_BUILD | {"context", "dockerfile"}
            return known and _is_own(paths[0], home) and _is_own("/".join(paths), home) and paths[1][0] not in "/~"
        case "build" | "env_file", str():
            return _is_own(setting, home)
        case "env_file", list():
            return all(_is_own(each["path"] if isinstance(each, dict) else each, home) for each in setting)
        case "network_mode" | "pid" | "ipc", str():
            return setting in ("none", "bridge", "private") or setting.startswith("service:")
    return name in _INSIDE.split() or name.startswith("x-")


def _is_own_volume(volume: str | dict[str, Any], home: Path) -> bool:
    if isinstance(volume, dict):
        source = volume.get("source", ".")
    else:
        source, _, target = volume.partition(":")
        if not target:  # An anonymous volume, unless a variable hides the rest.
            return "$" not in source
    return _is_own(source, home)


def _is_own(path: str, home: Path) -> bool:
    """Return whether it lies in the folder of the Compose file, which holds no tests, or in one that Harbor names."""
    if harbors := _HARBORS_FOLDER.match(path):
        path = f".{path[harbors.end() :]}"
    return not re.search("[$~:@]", path) and (home / path).resolve().is_relative_to(home.resolve())
