# ruff: noqa
# fmt: off
from momha.kit.sql import Values  # moved
from momha.kit.sql import NAME  # moved
from momha.kit.sql import _WHOLE_TABLE  # moved
from momha.kit.sql import _KEY  # moved
from momha.kit.sql import _WHOLE_LINK  # moved
from momha.kit.sql import _WHOLE_COLUMN  # moved
from momha.kit.sql import Table  # moved
from momha.kit.sql import read_tables  # moved
from momha.kit.sql import compact_schema  # moved
from momha.kit.sql import as_literal  # moved
