# ruff: noqa
# fmt: off
from momha.data.files.parquet import _MOST_BATCH_ROWS  # moved
from momha.data.files.parquet import _PANDAS_INDEX  # moved
from momha.data.files.parquet import read_parquet  # moved
from momha.data.files.parquet import _records  # moved
