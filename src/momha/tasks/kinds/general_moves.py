# ruff: noqa
# fmt: off
from momha.kinds.recipes import NAMED  # moved
from momha.kinds.recipes import general_moves  # moved
