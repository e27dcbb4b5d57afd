# ruff: noqa
# fmt: off
from momha.kinds.verify import only_points  # moved
