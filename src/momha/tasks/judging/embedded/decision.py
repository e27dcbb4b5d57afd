# ruff: noqa
# fmt: off
from momha.judges.embedded import Weights  # moved
from momha.judges.embedded import decide  # moved
