# ruff: noqa
# fmt: off
from momha.tasks.safety_rows import _read_requests  # moved
from momha.tasks.safety_rows import _families  # moved
from momha.tasks.safety_rows import _new_requests  # moved
from momha.tasks.safety_rows import _row  # moved
from momha.tasks.safety_rows import _input_columns  # moved
from momha.tasks.safety_rows import _split_requests  # moved
