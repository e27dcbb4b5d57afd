# ruff: noqa
# fmt: off
from momha.kinds.recipes import BYTES_A_TOKEN  # moved
from momha.kinds.recipes import Recipe  # moved
from momha.kinds.recipes import Move  # moved
from momha.kinds.recipes import RowResult as SeenRow  # moved
from momha.kinds.recipes import Evidence as Seen  # moved
