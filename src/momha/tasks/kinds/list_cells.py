# ruff: noqa
# fmt: off
from momha.kinds.base import as_items  # moved
