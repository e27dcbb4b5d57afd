"""From a hub id or a path to one GGUF file on this machine."""

import atexit
import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from filelock import FileLock

from momha.base.errors import InputError
from momha.base.storage import cache_folder, digest, replacing
from momha.models.embedded.sources import find, identify, sample

_CONVERSION = 1  # Raise it when converted files change, so that old ones are not reused.
_SAFETENSORS = ["model*.safetensors", "*.json", "chat_template.jinja", "merges.txt"]
_PREFERRED_GGUF = ("q8_0", "q6_k", "q5_k_m", "q4_k_m", "")


@dataclass(frozen=True)
class Weights:
    name: str  # Finds the same weights from any working folder.
    file: Path
    fingerprint: str  # Of the files' names, sizes and times.
    contents: str  # Also of what is in them.


def locate(name: str) -> Weights:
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
    """Stands in for a cache folder that cannot be written, until the process ends."""
    folder = tempfile.mkdtemp(prefix="momha-weights-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
