# ruff: noqa
# fmt: off
from momha.storage.queries import Shown  # moved
from momha.storage.queries import show  # moved
