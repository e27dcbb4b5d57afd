# ruff: noqa
# fmt: off
from momha.kinds.sql import Sql  # moved
from momha.kinds.sql import KIND  # moved
