# ruff: noqa
# fmt: off
from momha.data.files.delimited import _Quoting  # moved
from momha.data.files.delimited import DELIMITERS  # moved
from momha.data.files.delimited import _STATED_DELIMITER  # moved
from momha.data.files.delimited import _OPENING_FENCE  # moved
from momha.data.files.delimited import _CLOSING_FENCE  # moved
from momha.data.files.delimited import _SAMPLE_CHARACTERS  # moved
from momha.data.files.delimited import read_delimited  # moved
from momha.data.files.delimited import _unfenced  # moved
from momha.data.files.delimited import _rows  # moved
from momha.data.files.delimited import _with_lines  # moved
from momha.data.files.delimited import _spaced  # moved
from momha.data.files.delimited import _lines  # moved
from momha.data.files.delimited import _sample  # moved
from momha.data.files.delimited import _fit  # moved
from momha.data.files.delimited import _is_bare  # moved
from momha.data.files.delimited import _quote_fault  # moved
from momha.data.files.delimited import _regular_rows  # moved
from momha.data.files.delimited import _is_one_column  # moved
