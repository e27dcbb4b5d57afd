# ruff: noqa
# fmt: off
from momha.kinds.code import EXAMPLES  # moved
from momha.kinds.code import TEST_COLUMNS  # moved
from momha.kinds.code import OWN_COLUMNS  # moved
