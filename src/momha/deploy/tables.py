"""Writing records as the kind of file that a name's suffix asks for, with no cell rounded."""

import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

from momha.base.extras import require_extra
from momha.base.files import replacing, writing
from momha.base.text import counted
from momha.data import columns
from momha.data.files import Record
from momha.data.files.delimited import DELIMITERS
from momha.data.files.frames import plain_value
from momha.data.files.json_files import SpelledNumber
from momha.data.files.source import DataFile, Shown, Unnamed
from momha.errors import InputError

_FORMULA = re.compile(r"\s*[=+\-@]")
# A number, an amount or a phone number: without letters, it can call nothing.
_HARMLESS = re.compile(r"\s*[+-](?:[\d\s().,/%$€£¥₹-]*|[\d.]+[eE][+-]?\d+%?\s*)")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9a-fA-F]{4}_)")
_EXCEL_ROWS, _EXCEL_CELL, _EXCEL_DIGITS = 2**20 - 1, 2**15 - 1, 15


@dataclass(frozen=True)
class Output:
    """The records to write, and the file that they were read from."""

    records: list[Record]
    added: list[str]  # The columns that `source` does not have.
    source: DataFile

    @property
    def header(self) -> list[str]:
        """The columns' names, with the added ones last."""
        return [*(name for name in columns.names(self.records) if name not in self.added), *self.added]

    def rows(self) -> Iterator[list[Any]]:
        """Yield the header, and then each record's cells. A column that had no name gets none."""
        header = self.header
        yield [None if isinstance(name, Unnamed) else name for name in header]
        yield from ([record.get(name) for name in header] for record in self.records)


def check(path: Path, records: list[Record]) -> None:
    """Refuse an output that cannot be written, as far as that is known before any call is paid for."""
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"The name of the output must end in one of {', '.join(_WRITERS)}, and {path} does not.")
    if _WRITERS[path.suffix.lower()] is _parquet:
        require_extra("parquet", f"Writing {path}")
    if _WRITERS[path.suffix.lower()] is _excel:
        cells = (_excel_text(cell) for record in records for cell in record.values())
        if len(records) > _EXCEL_ROWS or any(len(cell) > _EXCEL_CELL for cell in cells):
            raise InputError(
                f"Excel holds {_EXCEL_ROWS:,} rows and {_EXCEL_CELL:,} characters a cell. Choose another kind of file."
            )


def write(path: Path, output: Output) -> list[str]:
    """Write a file that appears whole or not at all, and return notes for the user."""
    check(path, output.records)
    with writing(path), replacing(path) as draft:
        return _WRITERS[path.suffix.lower()](Path(draft), output)


def value_of(cell: Any) -> Any:
    """Return a cell's plain value, without how a workbook showed it."""
    return plain_value(cell.value) if isinstance(cell, Shown) else cell


def _json_lines(path: Path, output: Output) -> list[str]:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{_as_json(record)}\n" for record in output.records)
    return []


def _json_list(path: Path, output: Output) -> list[str]:
    path.write_text("[\n" + ",\n".join(map(_as_json, output.records)) + "\n]\n", encoding="utf-8")
    return []


def _delimited(suffix: str, usual: str, path: Path, output: Output) -> list[str]:
    dialect, marked = output.source.dialect, 0
    own = dialect.delimiter if output.source.path.suffix.lower() == suffix else None
    delimiter = own or usual
    # A spreadsheet may divide at another delimiter than ours, and the csv module quotes for only one.
    needs_quotes = re.compile(rf'^ |["\r\n{re.escape(DELIMITERS + delimiter)}]')

    def written(cell: Any) -> str:
        nonlocal marked
        if _FORMULA.match(text := _as_text(cell)) and not _HARMLESS.fullmatch(text):
            marked, text = marked + 1, f"'{text}"
        return '"' + text.replace('"', '""') + '"' if needs_quotes.search(text) else text

    # Excel takes a file without the mark for one in its own code page.
    is_for_excel = dialect.has_byte_order_mark or output.source.decoder.met_other_encodings
    with path.open("w", encoding="utf-8-sig" if is_for_excel else "utf-8", newline="") as file:
        if own and dialect.is_stated:
            file.write(f"sep={own}\r\n")
        file.writelines(delimiter.join(map(written, row)) + "\r\n" for row in output.rows())
    note = f"An apostrophe keeps {counted(marked, 'cell')} from running as a formula. Other kinds of file need none."
    return [note] if marked else []


def _excel_text(cell: Any) -> str:
    return _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", _as_text(cell))


def _excel(path: Path, output: Output) -> list[str]:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("predictions")

    def kept(value: Any) -> Any:
        if isinstance(value, Shown):
            cell = WriteOnlyCell(sheet, value.value)
            cell.number_format = value.number_format
            return cell
        if value is None or isinstance(value, bool) or (_fits_a_float(value) and abs(value) < 10**_EXCEL_DIGITS):
            return value
        cell = WriteOnlyCell(sheet, _excel_text(value))
        cell.data_type = "s"  # The library takes a leading = for a formula.
        return cell

    for row in output.rows():
        sheet.append(list(map(kept, row)))
    book.save(path)
    return []


def _parquet(path: Path, output: Output) -> list[str]:
    from arro3.core import Array, ChunkedArray, DataType, Table
    from arro3.io import read_parquet, write_parquet

    plain = {bool: DataType.bool(), int: DataType.int64()}

    def column(name: str) -> Array:
        """Return one column. Mixed and nested values become text, as JSON."""
        cells = [record.get(name) for record in output.records]
        values = list(map(value_of, cells))
        types = {type(value) for value in values if value is not None}
        with suppress(OverflowError):
            if len(types) == 1 and (only := next(iter(types))) in plain:
                return Array(values, plain[only])
        if types and all(value is None or _fits_a_float(value) for value in values):
            return Array([None if value is None else float(value) for value in values], DataType.float64())
        return Array([None if cell is None else _as_text(cell) for cell in cells], DataType.large_string())

    if output.source.path.suffix.lower() == ".parquet" and output.source.path.is_file():
        with output.source.path.open("rb") as original:  # Records have lost its times, decimals and binary data.
            table = read_parquet(original).read_all()
        table = table.rechunk(max_chunksize=table.num_rows)
        for name in output.added:
            table = table.append_column(name, ChunkedArray([column(name)]))
    else:
        table = Table.from_pydict({_as_text(name): column(name) for name in output.header})
    with path.open("wb") as file:
        write_parquet(table, file, compression="snappy")
    return []


def _as_json(cell: Any) -> str:
    value = value_of(cell)
    if isinstance(value, SpelledNumber):  # The json module cannot be told how to write a number.
        return value.spelling
    if isinstance(value, dict):
        return "{" + ", ".join([f"{_as_json(str(key))}: {_as_json(each)}" for key, each in value.items()]) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_as_json, value)) + "]"
    if isinstance(value, float) and not math.isfinite(value):
        return "null"
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()


def _as_text(cell: Any) -> str:
    value = value_of(cell)
    if isinstance(cell, Shown) and (isinstance(value, bool) or (cell.isdecimal() and int(cell) == value)):
        return str(cell)  # A postcode keeps its zeros.
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    return "" if value is None else _as_json(value)


def _fits_a_float(value: Any) -> bool:
    if isinstance(value, SpelledNumber):
        return Decimal(value.spelling) in (Decimal(repr(value)), Decimal(f"{value:.17g}"))
    return isinstance(value, float) or (type(value) is int and abs(value) <= 2**53)


Writer = Callable[[Path, Output], list[str]]  # Returns its notes.
_WRITERS: dict[str, Writer] = {
    ".csv": partial(_delimited, ".csv", ","),
    ".tsv": partial(_delimited, ".tsv", "\t"),
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".json": _json_list,
    ".xlsx": _excel,
    ".parquet": _parquet,
}
