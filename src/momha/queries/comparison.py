# ruff: noqa
# fmt: off
from momha.storage.queries import Diff  # moved
from momha.storage.queries import diff  # moved
