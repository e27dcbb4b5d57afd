"""Parquet files. The reader library does not tell their size before it unpacks them, so their footer is read here."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from momha.base.extras import require_extra
from momha.base.text import one_line
from momha.data.files.frames import plain_value, with_label_names
from momha.data.files.source import LARGEST_FILE, DataFile, Record, check_counts, check_file_size
from momha.data.files.tables import column_names
from momha.errors import InputError

_MOST_BATCH_ROWS = 1024
_PANDAS_INDEX = "__index_level_"
_MAGIC = b"PAR1"
# The types of Thrift's compact protocol.
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)


def read_parquet(file: DataFile) -> Iterator[Record]:
    """Yield the file's records."""
    require_extra("parquet", f"Reading {file.path}")
    try:
        yield from _records(file)
    except (InputError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # noqa: BLE001  The library raises bare Exceptions, and its panics are not even that.
        raise InputError(f"Cannot read {file.path} as Parquet: {one_line(error, 200)}. Export it again.") from None


def _records(file: DataFile) -> Iterator[Record]:
    from arro3 import io

    footer = _read_footer(file.path)
    check_counts(footer.rows, footer.values, file.path)
    check_file_size(sum(footer.group_sizes), f"{file.path}, once unpacked,")
    # Each row of a batch could repeat a text that is as long as its whole row group.
    batch_size = min(_MOST_BATCH_ROWS, LARGEST_FILE // max([1, *footer.group_sizes]))
    features = json.loads(footer.metadata.get(b"huggingface", b"{}")).get("info", {}).get("features")
    with file.path.open("rb") as opened:
        reader = io.read_parquet(opened, batch_size=batch_size)
        stored = reader.schema.names
        names = dict(zip(stored, column_names(stored, file.path), strict=True))
        kept = [name for name in stored if file.as_written or not name.startswith(_PANDAS_INDEX)]
        for batch in reader:
            for cells in zip(*(batch.column(name) for name in kept), strict=True):
                row = {name: plain_value(cell.as_py()) for name, cell in zip(kept, cells, strict=True)}
                yield {names[name]: value for name, value in with_label_names(row, features).items()}


@dataclass(frozen=True)
class _Footer:
    """What a file says of its size."""

    rows: int
    values: int
    group_sizes: list[int]
    metadata: dict[bytes, bytes]


def _read_footer(path: Path) -> _Footer:
    """Read the footer. The numbers are those of the fields in parquet.thrift."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 8))
        length, magic = int.from_bytes(file.read(4), "little"), file.read()
        if magic != _MAGIC:
            raise ValueError("it is cut short, encrypted, or another format under that name")
        file.seek(-8 - length, os.SEEK_END)
        footer = _struct(file)
    groups = [[column[3] for column in group[1]] for group in footer[4]]
    return _Footer(
        rows=footer[3],
        values=sum(column[5] for group in groups for column in group),
        group_sizes=[sum(column[6] for column in group) for group in groups],
        metadata={pair[1]: pair.get(2, b"") for pair in footer.get(5, ())},
    )


def _struct(file: BinaryIO) -> dict[int, Any]:
    fields, number = {}, 0
    while head := file.read(1)[0]:
        step, kind = divmod(head, 16)
        number = number + step if step else _value(file, _I16)
        fields[number] = kind == _TRUE if kind in (_TRUE, _FALSE) else _value(file, kind)
    return fields


def _value(file: BinaryIO, kind: int) -> Any:
    if kind in (_I16, _I32, _I64):
        zigzag = _varint(file)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if kind in (_TRUE, _FALSE, _BYTE):
        return file.read(1)[0]
    if kind in (_DOUBLE, _BINARY):
        return file.read(8 if kind == _DOUBLE else _varint(file))
    if kind in (_LIST, _SET):
        count, item = divmod(file.read(1)[0], 16)
        count = _varint(file) if count == 15 else count
        if count > os.fstat(file.fileno()).st_size:
            raise ValueError("its footer is damaged")
        return [_value(file, item) for _ in range(count)]
    if kind == _STRUCT:
        return _struct(file)
    raise ValueError("its footer is damaged")


def _varint(file: BinaryIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)[0]
        number |= (byte & 127) << shift
        if byte < 128:
            break
    return number
