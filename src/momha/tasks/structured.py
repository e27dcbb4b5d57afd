# ruff: noqa
# fmt: off
from momha.data.columns import _LONGEST_LITERAL  # moved
from momha.data.columns import decoded  # moved
from momha.data.columns import strict_object  # moved
from momha.data.columns import clean_cell  # moved
