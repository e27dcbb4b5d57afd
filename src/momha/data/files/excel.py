"""Excel workbooks. A cell is read as the text that it shows."""

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from decimal import ROUND_HALF_UP, Context, Decimal
from itertools import islice
from typing import Any
from zipfile import BadZipFile, ZipFile

from momha.base.text import one_line, with_newlines
from momha.data.files.frames import plain_value
from momha.data.files.source import (
    LARGEST_WORKBOOK,
    LONGEST_CELL,
    DataFile,
    Record,
    Shown,
    check_counts,
    too_large,
    within_limits,
)
from momha.data.files.tables import NoTableError, table_records
from momha.errors import InputError
from momha.kit import normalise

_CONTROL_CHARACTER = re.compile(r"_x(00[01][0-9A-F])_")
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+):[A-Z]+(\d+)"')
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_ROWS_OF_A_TABLE = 5  # A cover sheet or a legend has fewer.
_SPACING_OR_COLOUR = re.compile(r"[_*].|\[(?!\$)[^]]*\]")
_CURRENCY = re.compile(r"\[\$([^]-]*)[^]]*\]")
_FORMAT_TEXT = r'(?:"[^"]*"|\\.|[^"\\0#?@.,/E])*'
_PLAIN_FORMAT = re.compile(rf"({_FORMAT_TEXT})([#,]*[#0][#0,]*?)(?<!,)(?:\.(0*)(#*))?({_FORMAT_TEXT})")
_WIDE = Context(prec=400, rounding=ROUND_HALF_UP)
_MOST_PLACES = 30


def read_excel(file: DataFile) -> list[Record]:
    """Return the records on the workbook's one sheet of data, or on the one that is named."""
    try:
        with ZipFile(file.path) as archive, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They are about styles and extensions, which are not read.
            if sum(member.file_size for member in archive.infolist()) > LARGEST_WORKBOOK:
                raise too_large(f"{file.path}, once unpacked,", f"{LARGEST_WORKBOOK // 2**20} MB")
            with closing(_opened(file, results=True)) as book:
                sheet = _chosen(book.worksheets, file)
                return within_limits(table_records(_whole_rows(sheet, archive, file), file), str(file.path))
    except InputError:
        raise
    except BadZipFile:
        raise InputError(
            f"{file.path} is not an Excel workbook: it is damaged, has a password, or is another format under "
            "that name. Save it again as .xlsx, with no password."
        ) from None
    except Exception as error:  # noqa: BLE001  openpyxl has no error of its own for a damaged file.
        raise InputError(f"Cannot read {file.path}: {one_line(error, 200)}. Save it again as .xlsx.") from None


def _opened(file: DataFile, results: bool) -> Any:
    from openpyxl import load_workbook

    return load_workbook(file.path, read_only=True, data_only=results, keep_links=False)


def _chosen(sheets: list[Any], file: DataFile) -> Any:
    """Return the sheet that is named, or else the only visible one with a table."""
    if file.part:
        found = [sheet for sheet in sheets if normalise(sheet.title) == normalise(file.part)]
    else:
        found = sheets = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        if len(sheets) > 1:
            sizes = [_first_records(sheet, file) for sheet in sheets]
            found = sheets = [sheet for sheet, size in zip(sheets, sizes, strict=True) if size == max(sizes)]
    if len(found) != 1:
        raise file.choose_part([sheet.title for sheet in sheets], "sheet")
    return found[0]


def _first_records(sheet: Any, file: DataFile) -> int:
    rows = ((number, list(map(_text, cells))) for number, cells in _cells(sheet, file))
    try:
        return len(list(islice(table_records(rows, file), _ROWS_OF_A_TABLE)))
    except NoTableError:
        return 0
    except InputError:  # A table, though a faulty one: the user must choose.
        return _ROWS_OF_A_TABLE


def _cells(sheet: Any, file: DataFile) -> Iterator[tuple[int, tuple[Any, ...]]]:
    sheet.reset_dimensions()  # Programs state wrong ones, and rows beyond them would be lost.
    count = 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        count += len(cells)
        check_counts(number, count, file.path)
        yield number, cells


def _whole_rows(sheet: Any, archive: ZipFile, file: DataFile) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's number and texts. A cell that is merged with those below it counts for each of their rows."""
    from openpyxl.utils.cell import coordinate_to_tuple

    xml = archive.read(sheet._worksheet_path)  # The streaming reader tells neither of merges nor of formulas.
    if _FORMULA.search(xml):
        _check_formulas(sheet, file, zero_is_a_stand_in=b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml"))
    merges: dict[int, dict[int, int]] = {}
    for corner, last_row in _MERGED.findall(xml):
        row, column = coordinate_to_tuple(corner.decode())
        merges.setdefault(row, {})[column - 1] = int(last_row)
    del xml
    carried: dict[int, tuple[int, str]] = {}
    for number, cells in _cells(sheet, file):
        texts = list(map(_with_value if file.as_written else _text, cells))
        carried = {column: merge for column, merge in carried.items() if merge[0] >= number}
        for column, (_, text) in carried.items():
            texts += [""] * (column + 1 - len(texts))
            texts[column] = text
        carried |= {at: (last, texts[at]) for at, last in merges.get(number, {}).items() if at < len(texts)}
        yield number, texts


def _check_formulas(sheet: Any, file: DataFile, zero_is_a_stand_in: bool) -> None:
    """Refuse a formula without a result. Programs that write workbooks leave that out, or put 0 for it."""
    unknown = (None, 0) if zero_is_a_stand_in else (None,)
    with closing(_opened(file, results=False)) as book:
        for (_, results), (_, sources) in zip(_cells(sheet, file), _cells(book[sheet.title], file), strict=True):
            for result, source in zip(results, sources, strict=True):
                if source.data_type == "f" and result.data_type == "n" and result.value in unknown:
                    raise InputError(
                        f"{file.path}, cell {source.coordinate}: the formula's result is not stored. "
                        "Open the workbook in a spreadsheet program and save it."
                    )


def _with_value(cell: Any) -> str:
    is_text = cell.value is None or (isinstance(cell.value, str) and cell.data_type != "e")
    return _text(cell) if is_text else Shown.of(_text(cell), cell.value, cell.number_format)


def _text(cell: Any) -> str:
    value = cell.value
    if value is None or cell.data_type == "e":  # #N/A is no answer.
        return ""
    if isinstance(value, str):
        if len(value) > LONGEST_CELL:
            raise InputError(f"The cell {cell.coordinate} is over the limit of {LONGEST_CELL:,} characters.")
        return with_newlines(_CONTROL_CHARACTER.sub(lambda found: chr(int(found[1], 16)), value))
    if isinstance(value, bool):
        return str(value).upper()
    return _shown(value, cell.number_format) if isinstance(value, int | float) else str(plain_value(value))


def _shown(number: float, code: str) -> str:
    """Return a number as its format shows it: zeros in front, decimals, thousands, percent and units.

    Under any other format, return the number itself.
    """
    general = str(number) if isinstance(number, int) else f"{number:.15g}"  # Excel keeps 15 digits.
    if code == "General" or not math.isfinite(float(general)):
        return general
    section = _CURRENCY.sub(r'"\1"', _SPACING_OR_COLOUR.sub("", code[:255].partition(";")[0]))
    if not (found := _PLAIN_FORMAT.fullmatch(section)):
        return general
    before, whole, fixed, optional, after = found.groups("")
    is_percent = "%" in re.sub(r'"[^"]*"|\\.', "", before + after)
    places = min(len(fixed + optional), _MOST_PLACES)
    rounded = _WIDE.quantize(Decimal(general).scaleb(2 if is_percent else 0), Decimal(1).scaleb(-places))
    digits, _, decimals = f"{rounded.copy_abs():f}".partition(".")
    digits = f"{int(digits):,}" if "," in whole else digits.zfill(whole.count("0"))
    decimals = decimals.rstrip("0").ljust(len(fixed), "0")
    before, after = (re.sub(r'["\\]', "", text) for text in (before, after))
    sign, point = "-" if rounded < 0 else "", "." if decimals else ""
    return f"{sign}{before}{digits}{point}{decimals}{after}"
