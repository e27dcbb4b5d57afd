# ruff: noqa
# fmt: off
from momha.kinds.math import Math  # moved
from momha.kinds.math import KIND  # moved
