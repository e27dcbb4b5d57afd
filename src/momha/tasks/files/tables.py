# ruff: noqa
# fmt: off
from momha.data.files.tables import _SAMPLE_ROWS  # moved
from momha.data.files.tables import NoTableError  # moved
from momha.data.files.tables import table_records  # moved
from momha.data.files.tables import _repeats  # moved
from momha.data.files.tables import column_names  # moved
from momha.data.files.tables import _not_empty  # moved
