# ruff: noqa
# fmt: off
from momha.tasks.combine import combine  # moved
from momha.tasks.combine import without_seen  # moved
from momha.tasks.combine import twins_of_seen  # moved
from momha.tasks.combine import _held_out  # moved
from momha.tasks.combine import _visible  # moved
from momha.tasks.combine import _families  # moved
from momha.tasks.combine import _names  # moved
from momha.tasks.combine import _as_part  # moved
