"""Parquet files."""

import json
from collections.abc import Iterator

from momha.base.errors import InputError
from momha.base.text import one_line
from momha.tasks.files.limits import LARGEST_FILE, check_counts, check_file_size
from momha.tasks.files.parquet_footer import read_footer
from momha.tasks.files.source import DataFile, Record
from momha.tasks.files.tables import column_names
from momha.tasks.files.values import plain_value, with_label_names

_MOST_BATCH_ROWS = 1024
_PANDAS_INDEX = "__index_level_"


def read_parquet(file: DataFile) -> Iterator[Record]:
    try:
        yield from _records(file)
    except (InputError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # noqa: BLE001  The library raises bare Exceptions, and its panics are not even that.
        raise InputError(f"Cannot read {file.path} as Parquet: {one_line(error, 200)}. Export it again.") from None


def _records(file: DataFile) -> Iterator[Record]:
    from arro3 import io

    footer = read_footer(file.path)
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
