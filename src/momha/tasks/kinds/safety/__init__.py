# ruff: noqa
# fmt: off
from momha.kinds.safety import Safety  # moved
from momha.kinds.safety import KIND  # moved
