# ruff: noqa
# fmt: off
from momha.kinds.math import LONGEST_ANSWER  # moved
