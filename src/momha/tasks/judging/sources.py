# ruff: noqa
# fmt: off
from momha.judges.judge import Sources  # moved
