# ruff: noqa
# fmt: off
from momha.data.files.source import Record  # moved
from momha.data.files.source import _WITH_PART  # moved
from momha.data.files.source import DataFile  # moved
from momha.data.files.source import listed  # moved
from momha.data.files.source import on_disk  # moved
from momha.data.files.source import files_in  # moved
