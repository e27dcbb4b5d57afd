# ruff: noqa
# fmt: off
from momha.data.files import Reader  # moved
from momha.data.files import TEXT_READERS  # moved
from momha.data.files import READERS  # moved
from momha.data.files import _SAVE_AS  # moved
from momha.data.files import _UNPACK  # moved
from momha.data.files import read_records  # moved
from momha.data.files import read_as_written  # moved
from momha.data.files import _records  # moved
from momha.data.files import _reader  # moved
from momha.data.files import Record  # moved
from momha.data.files import as_records  # moved
from momha.data.files import on_disk  # moved
