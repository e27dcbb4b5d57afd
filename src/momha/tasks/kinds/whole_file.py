# ruff: noqa
# fmt: off
from momha.kinds.base import T  # moved
from momha.kinds.base import PerTask as OnceATask  # moved
from momha.kinds.base import column_fact  # moved
