"""What a path to data names: a file, a part of one, or the files in a folder."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from momha.base.decoding import Decoder
from momha.base.errors import InputError
from momha.tasks.files.as_written import Dialect

Record = dict[str, Any]

_WITH_PART = re.compile(r"(.+?\.(?:xls[xm]|json))#(.+)", re.IGNORECASE)


@dataclass(frozen=True)
class DataFile:
    path: Path
    part: str | None = None
    one_column: bool = False  # A table needs no second.
    as_written: bool = False  # Columns without a name, leading spaces and a spreadsheet's values are kept.
    expected: frozenset[str] = frozenset()  # Normalised names that its header is likely to have.
    dialect: Dialect = field(default_factory=Dialect)  # Its reader fills this in.
    decoder: Decoder = field(default_factory=Decoder)

    @staticmethod
    def at(path: Path) -> "DataFile":
        if not os.path.exists(path) and (found := _WITH_PART.fullmatch(path.name)):
            return DataFile(path.with_name(found[1]), found[2])
        return DataFile(path)

    def text(self) -> str:
        return self.decoder.read(self.path).removesuffix("\x1a")

    def choose_part(self, parts: list[str], noun: str) -> InputError:
        fault = f"has no {noun} {self.part!r}" if self.part else f"has several {noun}s with rows"
        example = f"{self.path}#{parts[0] if parts else 'NAME'}"
        return InputError(
            f"{self.path} {fault}. Its {noun}s: {listed(parts) or 'none'}. Name one after a #, as in {example!r}."
        )


def listed(names: list[str]) -> str:
    return ", ".join(f"{name!r:.60}" for name in names[:30])


def on_disk(path: Path) -> Path:
    """Without a `#NAME`. This is what must be hidden from harnesses and proposers."""
    return DataFile.at(path).path


def files_in(folder: Path) -> Iterator[Path]:
    """Not hidden files, and not runs: those hold test rows."""
    for parent, folders, files in os.walk(folder):
        is_run = "run.json" in files or "learn_calls.jsonl" in files
        folders[:] = [name for name in folders if not (name.startswith(".") or is_run)]
        paths = (Path(parent, name) for name in files if not (name.startswith(".") or is_run))
        yield from (path for path in paths if path.is_file())
