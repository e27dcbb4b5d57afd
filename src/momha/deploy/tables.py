"""Writing records as the kind of file that a name's suffix asks for."""

import csv
import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from momha.base.errors import InputError
from momha.base.text import counted
from momha.tasks import columns
from momha.tasks.files import Record

Writer = Callable[[Path, list[str], list[Record]], list[str]]  # Returns its notes.

_FORMULA = re.compile(r"\s*[=+\-@]")
_NUMBER = re.compile(r"\s*[+-](?:[\d.,]*|[\d.]+[eE][+-]?\d+)%?\s*")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9a-fA-F]{4}_)")
_EXCEL_ROWS, _EXCEL_CELL, _EXCEL_DIGITS = 2**20 - 1, 2**15 - 1, 15


def check(path: Path, records: list[Record]) -> None:
    """What can be known before any call is paid for."""
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"The name of the output must end in one of {', '.join(_WRITERS)}, and {path} does not.")
    if _WRITERS[path.suffix.lower()] is _excel:
        cells = (_excel_text(cell) for record in records for cell in record.values())
        if len(records) > _EXCEL_ROWS or any(len(cell) > _EXCEL_CELL for cell in cells):
            raise InputError(
                f"Excel holds {_EXCEL_ROWS:,} rows and {_EXCEL_CELL:,} characters a cell. Choose another kind of file."
            )


def write(path: Path, records: list[Record], last: list[str]) -> list[str]:
    """The file appears whole or not at all. Returns notes for the user."""
    check(path, records)
    header = [*(name for name in columns.names(records) if name not in last), *last]
    draft = path.with_name(f".{path.name}.part")
    try:
        notes = _WRITERS[path.suffix.lower()](draft, header, records)
        draft.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        with suppress(OSError):
            draft.unlink()
    return notes


def _json(value: Any) -> str:
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    except ValueError:
        text = to_json(value, inf_nan_mode="null").decode()
    return text.encode(errors="backslashreplace").decode()


def _text(cell: Any) -> str:
    return cell.encode(errors="replace").decode() if isinstance(cell, str) else "" if cell is None else _json(cell)


def _json_lines(path: Path, header: list[str], records: list[Record]) -> list[str]:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{_json(record)}\n" for record in records)
    return []


def _json_list(path: Path, header: list[str], records: list[Record]) -> list[str]:
    path.write_text("[\n" + ",\n".join(map(_json, records)) + "\n]\n", encoding="utf-8")
    return []


def _delimited(delimiter: str, path: Path, header: list[str], records: list[Record]) -> list[str]:
    marked = 0

    def inert(cell: Any) -> str:
        nonlocal marked
        is_formula = bool(_FORMULA.match(text := _text(cell))) and not _NUMBER.fullmatch(text)
        marked += is_formula
        return "'" * is_formula + text

    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(map(inert, header))
        writer.writerows([inert(record.get(name)) for name in header] for record in records)
    note = f"An apostrophe keeps {counted(marked, 'cell')} from running as a formula. Other kinds of file need none."
    return [note] if marked else []


def _excel_text(cell: Any) -> str:
    return _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", _text(cell))


def _excel(path: Path, header: list[str], records: list[Record]) -> list[str]:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("predictions")

    def kept(value: Any) -> Any:
        if value is None or (isinstance(value, int | float) and abs(value) < 10**_EXCEL_DIGITS):
            return value
        cell = WriteOnlyCell(sheet, _excel_text(value))
        cell.data_type = "s"  # The library takes a leading = for a formula.
        return cell

    sheet.append(list(map(kept, header)))
    for record in records:
        sheet.append([kept(record.get(name)) for name in header])
    book.save(path)
    return []


def _parquet(path: Path, header: list[str], records: list[Record]) -> list[str]:
    from arro3.core import Array, DataType, Table
    from arro3.io import write_parquet

    plain = {bool: DataType.bool(), int: DataType.int64(), float: DataType.float64()}

    def column(cells: list[Any]) -> Array:
        """Mixed and nested values become text, as JSON."""
        types = {type(cell) for cell in cells if cell is not None}
        with suppress(OverflowError):
            if len(types) == 1 and (only := types.pop()) in plain:
                return Array(cells, plain[only])
        return Array([None if cell is None else _text(cell) for cell in cells], DataType.large_string())

    table = Table.from_pydict({_text(name): column([record.get(name) for record in records]) for name in header})
    with path.open("wb") as file:
        write_parquet(table, file, compression="snappy")
    return []


_WRITERS: dict[str, Writer] = {
    ".csv": partial(_delimited, ","),
    ".tsv": partial(_delimited, "\t"),
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".json": _json_list,
    ".xlsx": _excel,
    ".parquet": _parquet,
}
