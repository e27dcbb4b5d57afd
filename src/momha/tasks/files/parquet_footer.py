"""What a Parquet file says of its size before anything is unpacked. The small reader library does not tell."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

_MAGIC = b"PAR1"
# The types of Thrift's compact protocol.
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)


@dataclass(frozen=True)
class Footer:
    rows: int
    values: int
    group_sizes: list[int]
    metadata: dict[bytes, bytes]


def read_footer(path: Path) -> Footer:
    """The numbers are those of the fields in parquet.thrift."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 8))
        length, magic = int.from_bytes(file.read(4), "little"), file.read()
        if magic != _MAGIC:
            raise ValueError("it is cut short, encrypted, or another format under that name")
        file.seek(-8 - length, os.SEEK_END)
        footer = _struct(file)
    groups = [[column[3] for column in group[1]] for group in footer[4]]
    return Footer(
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
