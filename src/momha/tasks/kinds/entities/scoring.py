# ruff: noqa
# fmt: off
from momha.kinds.entities import Key  # moved
