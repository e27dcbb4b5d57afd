# ruff: noqa
# fmt: off
from momha.storage.history import Traces  # moved
