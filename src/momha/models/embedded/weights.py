"""From a hub id or a path to a model's files on this machine, and for a chat model to one GGUF file."""

import atexit
import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from filelock import FileLock

from momha.base.files import cache_folder, digest, replacing
from momha.base.text import one_line
from momha.errors import InputError

_CONVERSION = 1  # Raise it when converted files change, so that old ones are not reused.
_SAFETENSORS = ["model*.safetensors", "*.json", "chat_template.jinja", "merges.txt"]
_PREFERRED_GGUF = ("q8_0", "q6_k", "q5_k_m", "q4_k_m", "")
_MARKERS = {"chat": ".source", "embed": "onnx.source"}  # Each task downloads other files of one repository.
_SAMPLES, _SAMPLE_BYTES = 256, 4096


@dataclass(frozen=True)
class Weights:
    """A GGUF file, and the hashes that tell it from others."""

    name: str  # Finds the same weights from any working folder.
    file: Path
    fingerprint: str  # Of the files' names, sizes and times.
    contents: str  # Also of what is in them.


def locate(name: str) -> Weights:
    """Return a chat model's weights, downloaded and converted if need be."""
    name, source = find(name, "chat", _download)
    if source.is_dir() and not any(source.glob("model*.safetensors")):
        source /= _pick_gguf([path.name for path in source.glob("*.gguf")], name)
    files = [source] if source.is_file() else sorted(f for p in _SAFETENSORS for f in source.glob(p))
    fingerprint = digest([_CONVERSION, *map(identify, files)])[:24]
    contents = digest([fingerprint, *samples])[:24] if (samples := sample(files)) else fingerprint
    if source.is_dir():
        return Weights(name, _converted(source, contents), fingerprint, contents)
    with source.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise InputError(f"{source} is not a GGUF file. For safetensors, name their folder.")
    return Weights(name, source, fingerprint, contents)


def find_downloaded(name: str, task: str) -> tuple[str, Path] | None:
    """Return what `find` does, or None if the files have yet to be downloaded."""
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
    """Return a name that finds the files from any working folder, and their place.

    Only the first call needs the network.
    """
    if known := find_downloaded(name, task):
        return known
    import httpx2  # Slow to import, and only a download needs it.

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


def identify(file: Path) -> object:
    """Return what tells a file from others without reading its gigabytes.

    The hub's cache names its files by their hash.
    """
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


def _pick_gguf(files: list[str], name: str) -> str:
    whole = sorted(f for f in files if f.endswith(".gguf") and "mmproj" not in f and "-of-" not in f)
    for quantisation in _PREFERRED_GGUF:
        for file in whole:
            if quantisation in file.lower():
                return file
    raise InputError(f"{name} holds neither model*.safetensors nor a single-file GGUF model.")


def _download(name: str) -> str:
    import huggingface_hub as hub

    owner, _, rest = name.partition("/")
    repository, _, file = rest.partition("/")
    repository = f"{owner}/{repository}"
    files = [] if file or hub.is_offline_mode() else hub.list_repo_files(repository)
    if files and not any(path.startswith("model") and path.endswith(".safetensors") for path in files):
        file = _pick_gguf(files, name)
    if file:
        return hub.hf_hub_download(repository, file)
    return hub.snapshot_download(repository, allow_patterns=_SAFETENSORS)


def _converted(folder: Path, contents: str) -> Path:
    name = f"{contents}.gguf"
    try:
        target = cache_folder() / "models" / name
        target.parent.mkdir(exist_ok=True)
        is_usable = target.exists() or os.access(target.parent, os.W_OK)
    except (InputError, OSError):
        is_usable = False
    return _convert_once(folder, target if is_usable else _temporary_folder() / name)


def _convert_once(folder: Path, target: Path) -> Path:
    if target.exists():  # Before the lock, which a read-only folder refuses.
        return target
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            from momha.models.embedded.convert import convert

            print(f"\nConverting the model to 8-bit GGUF, in {target.parent}. This happens once.", file=sys.stderr)
            with replacing(target) as draft:
                convert(folder, Path(draft))
    return target


@cache
def _temporary_folder() -> Path:
    """Return a stand-in for a cache folder that cannot be written. It lasts until the process ends."""
    folder = tempfile.mkdtemp(prefix="momha-weights-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _marker(name: str, task: str) -> Path:
    return cache_folder() / "models" / f"{digest(name)[:24]}{_MARKERS[task]}"
