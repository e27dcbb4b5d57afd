"""The ledger of a run or a transfer: a file with one line for every paid call."""

import ctypes
import errno
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from momha.errors import InputError
from momha.models.budget import Charge, MemoryLedger

_LINE_BYTES, _BLOCK = 512, 4096
_KEEP_SIZE = 1


class FileLedger(MemoryLedger):
    """A ledger that is kept in a file, and starts with the charges that are there."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        # A full disk or a power cut can leave half a line at the end. The next one overwrites it.
        whole_lines = path.read_bytes().split(b"\n")[:-1]
        self._size = sum(len(line) + 1 for line in whole_lines)
        self._room = self._size  # How far the file can grow, whatever else fills the disk.
        for number, line in enumerate(whole_lines, 1):
            try:
                super().record(Charge.model_validate_json(line))
            except ValueError:
                raise InputError(f"Line {number} of {path} is damaged. Mend it or remove it.") from None

    def make_room(self, charges: int) -> None:
        """Set disk space aside for this many more charges, so that a disk that fills during their calls loses none."""
        wanted = charges * _LINE_BYTES
        if self._size + wanted > self._room:
            end = math.ceil((self._size + 2 * wanted) / _BLOCK) * _BLOCK
            with self._open_at_end() as file:
                _set_aside(file, self._room, end)
            self._room = end

    def record(self, charge: Charge) -> None:
        """Count a charge, and add it to the file."""
        super().record(charge)
        line = charge.model_dump_json(exclude_defaults=True).encode() + b"\n"
        with self._open_at_end() as file:
            file.write(line)
        self._size += len(line)

    @contextmanager
    def _open_at_end(self) -> Iterator[BinaryIO]:
        with open(self._path, "r+b") as file:
            if file.seek(0, os.SEEK_END) != self._size:
                file.truncate(file.seek(self._size))
            yield file


def _set_aside(file: BinaryIO, start: int, end: int) -> None:
    """Reserve a part of a file's blocks, on Linux and where the file system can.

    `os.posix_fallocate` would lengthen the file.
    """
    if sys.platform == "linux":
        span = ctypes.c_long(start), ctypes.c_long(end - start)
        failed = ctypes.CDLL(None, use_errno=True).fallocate(file.fileno(), _KEEP_SIZE, *span)
        if failed and (cause := ctypes.get_errno()) in (errno.ENOSPC, errno.EDQUOT):
            raise OSError(cause, os.strerror(cause), file.name)
