# ruff: noqa
# fmt: off
from momha.tasks.safety_rows import _ROWS_A_PAIR  # moved
from momha.tasks.safety_rows import with_safety  # moved
from momha.tasks.safety_rows import _pairs  # moved
