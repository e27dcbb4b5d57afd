# ruff: noqa
# fmt: off
from momha.kinds.assist import Assist  # moved
from momha.kinds.assist import with_turns  # moved
from momha.kinds.assist import KIND  # moved
