# ruff: noqa
# fmt: off
from momha.kinds.sql import SqlRecipe  # moved
from momha.kinds.sql import HARNESSES  # moved
