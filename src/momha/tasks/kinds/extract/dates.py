# ruff: noqa
# fmt: off
from momha.kinds.extract.compare import read_dates  # moved
