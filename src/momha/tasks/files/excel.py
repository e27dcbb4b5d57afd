# ruff: noqa
# fmt: off
from momha.data.files.excel import _CONTROL_CHARACTER  # moved
from momha.data.files.excel import _MERGED  # moved
from momha.data.files.excel import _FORMULA  # moved
from momha.data.files.excel import _ROWS_OF_A_TABLE  # moved
from momha.data.files.excel import read_excel  # moved
from momha.data.files.excel import _opened  # moved
from momha.data.files.excel import _chosen  # moved
from momha.data.files.excel import _first_records  # moved
from momha.data.files.excel import _cells  # moved
from momha.data.files.excel import _whole_rows  # moved
from momha.data.files.excel import _check_formulas  # moved
from momha.data.files.excel import _with_value  # moved
from momha.data.files.excel import _text  # moved
