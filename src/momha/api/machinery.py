# ruff: noqa
# fmt: off
from momha.api.search import optimize  # moved
