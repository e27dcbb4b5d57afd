# ruff: noqa
# fmt: off
from momha.kinds.terminal import Terminal  # moved
from momha.kinds.terminal import KIND  # moved
