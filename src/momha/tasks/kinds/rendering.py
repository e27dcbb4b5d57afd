# ruff: noqa
# fmt: off
from momha.kinds.render import render  # moved
