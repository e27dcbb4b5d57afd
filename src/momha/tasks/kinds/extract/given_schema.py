# ruff: noqa
# fmt: off
from momha.kinds.extract.schemas import load_schema  # moved
