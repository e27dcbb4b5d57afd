# ruff: noqa
# fmt: off
from momha.kinds.sql.databases import Rows  # moved
from momha.kinds.sql.databases import MOST_ROWS  # moved
from momha.kinds.sql.databases import LONGEST_SECONDS  # moved
from momha.kinds.sql.databases import Result  # moved
from momha.kinds.sql.databases import UnreadableError  # moved
from momha.kinds.sql.databases import run_query  # moved
