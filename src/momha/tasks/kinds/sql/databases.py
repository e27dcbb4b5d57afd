# ruff: noqa
# fmt: off
from momha.kinds.sql.databases import NAME_COLUMNS  # moved
from momha.kinds.sql.databases import SUFFIXES  # moved
from momha.kinds.sql.databases import name_column  # moved
from momha.kinds.sql.databases import locate  # moved
from momha.kinds.sql.databases import schema_of  # moved
from momha.kinds.sql.databases import check_reference  # moved
from momha.kinds.sql.databases import sample_values  # moved
from momha.kinds.sql.databases import printable  # moved
