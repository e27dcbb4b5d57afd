# ruff: noqa
# fmt: off
from momha.kinds.code import Code  # moved
from momha.kinds.code import KIND  # moved
