# ruff: noqa
# fmt: off
from momha.storage.queries import Traced  # moved
from momha.storage.queries import trace  # moved
