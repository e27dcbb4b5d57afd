# ruff: noqa
# fmt: off
from momha.kinds.choice import Choice  # moved
from momha.kinds.choice import KIND  # moved
