# ruff: noqa
# fmt: off
from momha.models.prices import _TOKENS  # moved
from momha.models.prices import prices_differ  # moved
from momha.models.prices import _rates  # moved
