"""`RUN/ledger.jsonl`: one line for every paid call."""

import os
from pathlib import Path

from momha.models.budget import Charge, MemoryLedger


class FileLedger(MemoryLedger):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        *lines, torn = path.read_bytes().split(b"\n") if path.exists() else [b""]
        self._torn_bytes = len(torn)  # Left by a full disk or a power cut.
        for line in lines:
            super().record(Charge.model_validate_json(line))

    def record(self, charge: Charge) -> None:
        super().record(charge)
        if self._torn_bytes:
            os.truncate(self._path, self._path.stat().st_size - self._torn_bytes)
            self._torn_bytes = 0
        with self._path.open("ab") as file:
            file.write(charge.model_dump_json().encode() + b"\n")
