# ruff: noqa
# fmt: off
from momha.judges.embedded import can_judge  # moved
