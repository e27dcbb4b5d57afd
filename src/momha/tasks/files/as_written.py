# ruff: noqa
# fmt: off
from momha.data.files.source import Unnamed  # moved
from momha.data.files.source import Shown  # moved
from momha.data.files.source import Dialect  # moved
