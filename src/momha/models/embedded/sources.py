"""From a hub id or a path to a model's files on this machine."""

from collections.abc import Callable
from pathlib import Path

import httpx2

from momha.base.errors import InputError
from momha.base.storage import cache_folder, digest
from momha.base.text import one_line

_MARKERS = {"chat": ".source", "embed": "onnx.source"}  # Each task downloads other files of one repository.


def at_hand(name: str, task: str) -> tuple[str, Path] | None:
    """As `find`, but None if the files have yet to be downloaded."""
    source = Path(name).expanduser()
    if source.exists():
        return str(source.absolute()), source.absolute()
    if name.startswith(("/", ".", "~")) or name.count("/") == 0:
        raise InputError(f"There is no model at the path {name}, and a hub id looks like owner/name.")
    marker = _marker(name, task)
    known = marker.read_text() if marker.exists() else ""  # A kill or a full disk can leave it empty.
    return (name, Path(known)) if known and Path(known).exists() else None


def find(name: str, task: str, download: Callable[[str], str]) -> tuple[str, Path]:
    """A name that finds the files from any working folder, and their place. Only the first call needs the network."""
    if known := at_hand(name, task):
        return known
    try:
        found = download(name)
    except (OSError, ValueError, httpx2.HTTPError) as error:
        reason = one_line(error, 300)
        raise InputError(f"Cannot download {name} from Hugging Face, and it is not a path: {reason}") from None
    marker = _marker(name, task)
    marker.parent.mkdir(exist_ok=True)
    marker.write_text(found)
    return name, Path(found)


def _marker(name: str, task: str) -> Path:
    return cache_folder() / "models" / f"{digest(name)[:24]}{_MARKERS[task]}"


def identify(file: Path) -> object:
    """Hashing gigabytes at each start is too slow. The hub's cache names its files by their hash."""
    real = file.resolve()
    return real.name if real.parent.name == "blobs" else [str(real), real.stat().st_size, real.stat().st_mtime_ns]
