# ruff: noqa
# fmt: off
from momha.data.files.frames import _SOURCE  # moved
from momha.data.files.frames import as_records  # moved
from momha.data.files.frames import _rows  # moved
