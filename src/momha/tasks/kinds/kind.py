# ruff: noqa
# fmt: off
from momha.kinds.base import Waiting  # moved
from momha.kinds.base import Act  # moved
from momha.kinds.base import Cells  # moved
from momha.kinds.base import Example  # moved
from momha.kinds.base import Grade  # moved
from momha.kinds.base import GradingContext as Bench  # moved
from momha.kinds.base import Kind  # moved
