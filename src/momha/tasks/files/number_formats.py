# ruff: noqa
# fmt: off
from momha.data.files.excel import _SPACING_OR_COLOUR  # moved
from momha.data.files.excel import _CURRENCY  # moved
from momha.data.files.excel import _FORMAT_TEXT  # moved
from momha.data.files.excel import _PLAIN_FORMAT  # moved
from momha.data.files.excel import _WIDE  # moved
from momha.data.files.excel import _MOST_PLACES  # moved
from momha.data.files.excel import _shown  # moved
