# ruff: noqa
# fmt: off
from momha.kinds.extract import ExtractRecipe  # moved
from momha.kinds.extract import Extract  # moved
from momha.kinds.extract import KIND  # moved
