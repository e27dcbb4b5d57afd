# ruff: noqa
# fmt: off
from momha.judges.embedded import features  # moved
