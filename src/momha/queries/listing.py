# ruff: noqa
# fmt: off
from momha.storage.queries import Axis  # moved
from momha.storage.queries import Listing  # moved
from momha.storage.queries import listing  # moved
from momha.storage.queries import top  # moved
from momha.storage.queries import pareto  # moved
