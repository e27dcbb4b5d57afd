"""CSV and TSV, whichever delimiter they have."""

import codecs
import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import islice, tee
from typing import Literal

from momha.base.text import with_newlines
from momha.data.files.source import LONGEST_CELL, LONGEST_ROW, MOST_ROWS, DataFile, Record, check_counts
from momha.data.files.tables import USUAL_NAMES, row_naming, table_records
from momha.errors import InputError
from momha.kit import normalise

_Quoting = Literal[0, 3]

DELIMITERS = ",;\t|"
_STATED_DELIMITER = re.compile(r'"?sep=([^\n"])"?[,;\t]*\n', re.IGNORECASE)
_OPENING_FENCE = re.compile(r"\s*(?:[^\n]*:\s*\n)?```\w* *(?=\n)")
_CLOSING_FENCE = re.compile(r"^``` *$", re.MULTILINE)
_SAMPLE_CHARACTERS = 2**16


def read_delimited(file: DataFile) -> Iterator[Record]:
    """Yield the file's records, and note its dialect."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    text = _unfenced(with_newlines(file.text()), file)
    with file.path.open("rb") as opened:
        file.dialect.has_byte_order_mark = opened.read(3) == codecs.BOM_UTF8
    if stated := _STATED_DELIMITER.match(text):
        text, delimiter = text[stated.end() - 1 :], stated[1]  # Its line end stays, and so the lines' numbers.
    else:
        candidates = DELIMITERS if file.path.suffix.lower() == ".csv" else f"\t{DELIMITERS}"  # The first wins a tie.
        delimiter = max(candidates, key=lambda candidate: _fit(text, candidate))
    if text.count("\n") > MOST_ROWS:  # Counting takes a fraction of the time and memory of reading.
        filled = (None for _, cells in _rows(text, delimiter, file) if any(cells))
        check_counts(len(list(islice(filled, 1, MOST_ROWS + 2))), 0, file.path)
    if file.one_column and _is_one_column(_sample(text, delimiter), file):
        whole_lines = ((number, [delimiter.join(cells)]) for number, cells in _rows(text, delimiter, file, False))
        return table_records(whole_lines, file)
    file.dialect.delimiter, file.dialect.is_stated = delimiter, bool(stated)
    return table_records(_rows(text, delimiter, file), file, delimiter)


def _unfenced(text: str, file: DataFile) -> str:
    """Return the table in a Markdown code fence, as copied from a chat. Its lines keep their numbers."""
    if not (opening := _OPENING_FENCE.match(text)):
        return text
    closing = deque(_CLOSING_FENCE.finditer(text, opening.end()), maxlen=1)
    if closing and text[closing[0].end() :].strip():
        raise InputError(f"{file.path} has text after its closing ``` line. Delete both.")
    return "\n" * opening[0].count("\n") + text[opening.end() : closing[0].start() if closing else None]


def _rows(text: str, delimiter: str, file: DataFile, trimmed: bool = True) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's last line number and its cells."""
    quoting: _Quoting = csv.QUOTE_NONE if delimiter == "\t" and _is_bare(text, file) else csv.QUOTE_MINIMAL
    line = 0
    try:
        for cells, lines in _with_lines(_lines(text, file), delimiter, trimmed, quoting):
            line += len(lines)
            yield line, _spaced(cells, lines, delimiter, quoting) if file.as_written and trimmed else cells
    except csv.Error as error:
        if "field limit" in str(error):
            fault = f"a cell is over the limit of {LONGEST_CELL:,} characters. Shorten it, or check the quotes"
        else:
            fault = f'{error}. Put quotes around a cell that holds a quote, and double that one (""). Check the quotes'
        raise InputError(f"{file.path}, line {line + 1}: {fault} in that row.") from None


def _with_lines(
    lines: Iterable[str], delimiter: str, trimmed: bool = True, quoting: _Quoting = csv.QUOTE_MINIMAL
) -> Iterator[tuple[list[str], list[str]]]:
    """Yield each row's cells, and the lines that they came from."""
    parsed, kept = tee(lines)
    reader, done = csv.reader(parsed, delimiter=delimiter, skipinitialspace=trimmed, quoting=quoting, strict=True), 0
    for cells in reader:
        yield cells, list(islice(kept, reader.line_num - done))
        done = reader.line_num


def _spaced(cells: list[str], lines: list[str], delimiter: str, quoting: _Quoting) -> list[str]:
    """Return the cells with their leading spaces, unless a space stands before an opening quote."""
    spaced = next(csv.reader(lines, delimiter=delimiter, quoting=quoting), [])
    return spaced if [cell.lstrip(" ") for cell in spaced] == [cell.lstrip(" ") for cell in cells] else cells


def _lines(text: str, file: DataFile) -> Iterator[str]:
    """Yield the lines one at a time. A StringIO would hold the whole text again, at four bytes a character."""
    start = number = 0
    while start < len(text):
        end, number = text.find("\n", start) + 1 or len(text), number + 1
        if end - start > LONGEST_ROW:
            raise InputError(f"{file.path}, line {number} is over the limit of {LONGEST_ROW:,} characters a row.")
        yield text[start:end]
        start = end


def _sample(text: str, delimiter: str) -> list[list[str]]:
    rows = csv.reader(io.StringIO(text[:_SAMPLE_CHARACTERS]), delimiter=delimiter, skipinitialspace=True)
    return [cells for cells in rows if cells]


def _fit(text: str, delimiter: str) -> tuple[bool, bool, int]:
    """Return how well a delimiter fits.

    Of those that divide most rows alike, the right one also follows each closing quote.
    """
    sample = _sample(text, delimiter)
    regular = _regular_rows(sample)
    fault = _quote_fault(io.StringIO(text[:_SAMPLE_CHARACTERS]), delimiter)
    # One that stands only between digits is a decimal comma.
    divides_words = re.search(rf"\D{re.escape(delimiter)}|{re.escape(delimiter)}\D", text[:_SAMPLE_CHARACTERS])
    return 2 * regular > len(sample) and "expected after" not in fault, bool(divides_words), regular


def _is_bare(text: str, file: DataFile) -> bool:
    """Return whether a TSV has no quoting, so that a quote is a character like any other."""
    if '"' not in text:
        return False
    if _quote_fault(_lines(text, file), "\t"):
        return len({line.count("\t") for line in _lines(text, file) if line.strip()}) == 1
    widths = Counter(len(cells) for cells in _sample(text, "\t") if len(cells) > 1)
    tabs = max(widths, key=widths.__getitem__, default=0) - 1
    # Quotes that pair up by chance swallow tabs, between lines that are whole rows. Indented lines are a cell's own.
    return any(
        lines[0].count("\t") == lines[-1].count("\t") == tabs and not any(line[0] == "\t" for line in lines[1:])
        for cells, lines in _with_lines(_lines(text, file), "\t")
        if "\t" in "".join(cells)
    )


def _quote_fault(lines: Iterable[str], delimiter: str) -> str:
    try:
        deque(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True), maxlen=0)
    except csv.Error as error:
        return str(error)
    return ""


def _regular_rows(sample: list[list[str]]) -> int:
    """Return how many rows have the commonest number of cells, if that is more than one."""
    return max((rows for width, rows in Counter(map(len, sample)).items() if width > 1), default=0)


def _is_one_column(sample: list[list[str]], file: DataFile) -> bool:
    """Return whether a lone first cell is a header, and not a title.

    In a single column, people leave commas unquoted.
    """
    if (named := row_naming(file.expected, sample)) is not None:
        return len(sample[named]) == 1
    if not sample or len(sample[0]) > 1:
        return False
    wide = [cells for cells in sample if len(cells) > 1]
    has_header = bool(wide) and not USUAL_NAMES.isdisjoint(map(normalise, wide[0]))
    is_regular = _regular_rows(sample) >= max(2, 0.8 * len(sample) - 2)
    return not has_header and (normalise(sample[0][0]) in USUAL_NAMES or not is_regular)
