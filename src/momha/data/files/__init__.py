"""Data files as lists of records, with a reader for each format. Cells stay what they are, also "NA" and "007"."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from momha.base.decoding import Decoder
from momha.data.files.conll import read_conll
from momha.data.files.delimited import read_delimited
from momha.data.files.excel import read_excel
from momha.data.files.frames import as_records
from momha.data.files.harbor_tasks import read_tasks, task_folders
from momha.data.files.json_files import read_folder, read_json, read_json_lines, read_yaml
from momha.data.files.parquet import read_parquet
from momha.data.files.source import DataFile, Record, Unnamed, check_file_size, on_disk, within_limits
from momha.errors import InputError
from momha.kit import normalise

__all__ = ["READERS", "TEXT_READERS", "Record", "as_records", "on_disk", "read_as_written", "read_records"]

Reader = Callable[[DataFile], Iterable[Record]]

TEXT_READERS: dict[str, Reader] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".json": read_json,
    ".conll": lambda file: read_conll(file.text(), file.path),
}
READERS: dict[str, Reader] = {
    **TEXT_READERS,
    ".txt": read_delimited,  # Excel's "Unicode Text". In a corpus it is one document.
    ".yaml": read_yaml,
    ".yml": read_yaml,
    ".xlsx": read_excel,
    ".xlsm": read_excel,
    ".parquet": read_parquet,
}
_SAVE_AS = dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), " Save it as .xlsx.")
_UNPACK = dict.fromkeys((".gz", ".zip", ".bz2", ".xz", ".zst"), " Unpack it first.")


def read_records(path: Path, decoder: Decoder | None = None) -> list[Record]:
    """Return a file's records. `FILE#NAME` is a workbook's sheet, or a JSON object's list."""
    return _records(replace(DataFile.at(path), decoder=decoder or Decoder()), path)


def read_as_written(path: Path, expected: Iterable[str], decoder: Decoder) -> tuple[DataFile, list[Record]]:
    """Return a file and its records, with all that writing it again needs.

    The `expected` names help to find its header.
    """
    names = frozenset(map(normalise, expected))
    file = replace(DataFile.at(path), one_column=True, as_written=True, expected=names, decoder=decoder)
    records = _records(file, path)
    for name in {name for record in records for name in record if isinstance(name, Unnamed)}:
        if not any(str(record.get(name, "")).strip() for record in records):
            for record in records:
                record.pop(name, None)
    return file, records


def _records(file: DataFile, path: Path) -> list[Record]:
    if not (records := within_limits(_reader(file)(file), str(path))):
        raise InputError(f"{path} has no rows.")
    return records


def _reader(file: DataFile) -> Reader:
    path, suffix = file.path, file.path.suffix.lower()
    try:
        if path.is_dir():
            return read_tasks if task_folders(path) else read_folder
        size = path.stat().st_size
    except FileNotFoundError:
        raise InputError(f"There is no file {path}.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if suffix not in READERS:
        raise InputError(
            f"{path} must be a .csv, .tsv, .txt, .xlsx, .jsonl, .json, .yaml, .parquet or .conll file, a folder "
            f"of JSON files, or a momha.toml.{(_SAVE_AS | _UNPACK).get(suffix, '')}"
        )
    check_file_size(size, path)
    return READERS[suffix]
