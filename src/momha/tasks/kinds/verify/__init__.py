# ruff: noqa
# fmt: off
from momha.kinds.verify import Verify  # moved
from momha.kinds.verify import KIND  # moved
