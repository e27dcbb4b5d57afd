# ruff: noqa
# fmt: off
from momha.api.search import optimize  # moved
from momha.api.search import resume  # moved
