# ruff: noqa
# fmt: off
from momha.data.files.frames import Binary  # moved
from momha.data.files.frames import plain_value  # moved
from momha.data.files.frames import _from_numpy  # moved
from momha.data.files.frames import with_label_names  # moved
