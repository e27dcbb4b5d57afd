"""`RUN/ledger.jsonl`: one line for every paid call."""

import os
from pathlib import Path

from momha.base.errors import InputError
from momha.models.budget import Charge, MemoryLedger


class FileLedger(MemoryLedger):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        # A full disk or a power cut can leave half a line at the end. The next one overwrites it.
        whole_lines = path.read_bytes().split(b"\n")[:-1]
        self._size = sum(len(line) + 1 for line in whole_lines)
        for number, line in enumerate(whole_lines, 1):
            try:
                super().record(Charge.model_validate_json(line))
            except ValueError:
                raise InputError(f"Line {number} of {path} is damaged. Mend it or remove it.") from None

    def record(self, charge: Charge) -> None:
        super().record(charge)
        line = charge.model_dump_json(exclude_defaults=True).encode() + b"\n"
        with open(self._path, "r+b") as file:
            if file.seek(0, os.SEEK_END) != self._size:
                file.truncate(file.seek(self._size))
            file.write(line)
        self._size += len(line)
