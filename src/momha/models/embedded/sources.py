"""From a hub id or a path to a model's files on this machine."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import httpx2

from momha.base.errors import InputError
from momha.base.storage import cache_folder, digest
from momha.base.text import one_line

_MARKERS = {"chat": ".source", "embed": "onnx.source"}  # Each task downloads other files of one repository.
_SAMPLES, _SAMPLE_BYTES = 256, 4096


def at_hand(name: str, task: str) -> tuple[str, Path] | None:
    """As `find`, but None if the files have yet to be downloaded."""
    source = Path(name).expanduser()
    if source.exists():
        return str(source.absolute()), source.absolute()
    if name.startswith(("/", ".", "~")) or name.count("/") == 0:
        raise InputError(f"There is no model at the path {name}, and a hub id looks like owner/name.")
    with suppress(OSError, InputError, ValueError):
        known = _marker(name, task).read_text()  # A kill or a full disk can leave it empty.
        if known and Path(known).exists():
            return name, Path(known)
    return None


def find(name: str, task: str, download: Callable[[str], str]) -> tuple[str, Path]:
    """A name that finds the files from any working folder, and their place. Only the first call needs the network."""
    if known := at_hand(name, task):
        return known
    try:
        found = download(name)
    except (OSError, ValueError, httpx2.HTTPError) as error:
        reason = one_line(error, 300)
        raise InputError(f"Cannot download {name} from Hugging Face, and it is not a path: {reason}") from None
    with suppress(OSError, InputError):  # Without it, the next start asks the hub again.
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


def sample(files: Iterable[Path]) -> list[str]:
    """Hash pieces from all through each file that is not named by its hash.

    Retrained weights have the same size, and images and archives keep or fix a file's time.
    """
    hashes = []
    for file in files:
        if file.resolve().parent.name != "blobs":
            size, found = file.stat().st_size, hashlib.sha256()
            with file.open("rb", buffering=0) as opened:
                for start in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
                    opened.seek(start)
                    found.update(opened.read(_SAMPLE_BYTES))
            hashes.append(found.hexdigest())
    return hashes
