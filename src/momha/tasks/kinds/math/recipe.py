# ruff: noqa
# fmt: off
from momha.kinds.math import MathRecipe  # moved
