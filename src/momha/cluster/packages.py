"""The packages that a harness can import. One that a node lacked would look like the harness's fault."""

import re
from importlib.metadata import distributions

from momha.base.errors import InputError
from momha.sandbox.setup import import_path

_NO_MATTER = {"pip", "setuptools", "uv", "wheel", "momha"}  # Installers, and what is compared by its source.
_MOST_NAMED = 10


def installed() -> dict[str, str]:
    """Versions by name."""
    found: dict[str, str] = {}
    for about in (each.metadata for each in distributions(path=import_path())):
        if "Name" in about:  # An upgrade that was cut short leaves an empty folder.
            found.setdefault(re.sub(r"[-_.]+", "-", about["Name"]).lower(), about["Version"])
    return found


def require_same(own: dict[str, str], theirs: dict[str, str], address: str) -> None:
    """A node may have more than the driver."""
    lacking = [
        f"{name} {version} (it has {theirs.get(name, 'none')})"
        for name, version in sorted(own.items())
        if name not in _NO_MATTER and theirs.get(name) != version
    ]
    if lacking:
        more = f" and {len(lacking) - _MOST_NAMED} more" * (len(lacking) > _MOST_NAMED)
        named = ", ".join(lacking[:_MOST_NAMED])
        raise InputError(f"The node {address} lacks the driver's {named}{more}. Install the same on both.")
