# ruff: noqa
# fmt: off
from momha.search.study import REPEATS  # moved
