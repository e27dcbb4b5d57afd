# ruff: noqa
# fmt: off
from momha.kinds.code import CodeRecipe  # moved
