"""Reading and writing the files that momha keeps."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from momha.base.json_lines import encoded
from momha.errors import InputError

PathLike = str | os.PathLike[str]

# With any option, `json.dumps` makes a new encoder each time.
_compact = json.JSONEncoder(separators=(",", ":")).encode


def cache_path() -> Path | None:
    """Return where the cache is kept, whether or not it exists, or None for a user with no home folder."""
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return None if base.startswith("~") else Path(base, "momha")


def cache_folder() -> Path:
    """Return the cache's folder, made if need be."""
    advice = "Set XDG_CACHE_HOME to a folder that you may write to."
    if not (folder := cache_path()):
        raise InputError(f"There is no home folder to keep the cache in. {advice}")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the cache folder {folder}: {error.strerror}. {advice}") from None
    return folder


def digest(value: object) -> str:
    """Return the SHA-256 of a value's JSON. Any sequence, such as a corpus on disk, counts as a list."""
    try:
        return hashlib.sha256(_compact(value).encode()).hexdigest()
    except TypeError:
        hashed = hashlib.sha256()
    for part in _json_parts(value):
        hashed.update(part.encode())
    return hashed.hexdigest()


def _json_parts(value: object) -> Iterator[str]:
    try:
        yield _compact(value)
        return
    except TypeError:
        if isinstance(value, dict):
            brackets, members = "{}", ((f"{_compact(str(name))}:", member) for name, member in value.items())
        elif isinstance(value, Sequence):
            brackets, members = "[]", (("", member) for member in value)
        else:
            raise
    yield brackets[0]
    for at, (name, member) in enumerate(members):
        yield f",{name}" if at else name
        yield from _json_parts(member)
    yield brackets[1]


def read_bytes(path: Path) -> bytes:
    """Read a file, or say why that fails."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def read_text(path: Path) -> str:
    """Read a file that must be UTF-8, such as Python source or TOML, keeping its line ends."""
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path} is not UTF-8 text (line {line}). Save it with the UTF-8 encoding.") from None


def read_harness(path: Path) -> str:
    """Read a harness file, or the one in a candidate's or a shipped folder."""
    return read_text(path / "harness.py" if path.is_dir() else path)


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Turn a failure to write into an InputError. It is for a place that the user named."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


@contextmanager
def replacing(path: PathLike) -> Iterator[str]:
    """Yield a draft that then takes the file's place in one step, so that no reader or crash meets half of it."""
    folder, name = os.path.split(path)  # Every trace comes this way, and pathlib would double the time.
    draft = os.path.join(folder, f".{name}.part")
    try:
        yield draft
        os.replace(draft, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise


def write_text(path: PathLike, text: str) -> None:
    """Write a UTF-8 file, whole or not at all."""
    with replacing(path) as draft, open(draft, "wb") as file:
        file.write(text.encode(errors="backslashreplace"))


def write_json(path: Path, value: object) -> None:
    """Write a JSON file, whole or not at all."""
    write_text(path, json.dumps(value, ensure_ascii=False, indent=1) + "\n")


def write_jsonl(path: Path, values: Iterable[object]) -> None:
    """Write a JSON Lines file, whole or not at all."""
    with replacing(path) as draft, open(draft, "wb") as file:
        for value in values:
            file.writelines(encoded(value))


def read_json(path: Path) -> Any:
    """Read a JSON file that momha wrote."""
    return _parse(read_text(path), path)


def read_jsonl(path: Path) -> list[Any]:
    """Read a JSON Lines file that momha wrote."""
    return [_parse(line, path) for line in read_text(path).split("\n") if line.strip()]


def _parse(text: str, path: Path) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}.") from None


def check_format(found: object, newest: int, path: Path) -> None:
    """Refuse a file of a format version that this release does not know."""
    if found not in range(1, newest + 1):
        raise InputError(f"{path} has format version {found}; this momha reads up to {newest}. Upgrade momha.")
