# ruff: noqa
# fmt: off
from momha.kit.sql import Run  # moved
from momha.kit.sql import _ERROR  # moved
from momha.kit.sql import _KEYWORDS  # moved
from momha.kit.sql import _SOURCE  # moved
from momha.kit.sql import _TEXT  # moved
from momha.kit.sql import _SHORTEST_MISSPELLED  # moved
from momha.kit.sql import _MOST_MENDS  # moved
from momha.kit.sql import mend_sql  # moved
from momha.kit.sql import _sources  # moved
from momha.kit.sql import _mend  # moved
from momha.kit.sql import _are_equated  # moved
from momha.kit.sql import _joined  # moved
from momha.kit.sql import _has  # moved
from momha.kit.sql import _links  # moved
from momha.kit.sql import _respelled  # moved
from momha.kit.sql import _replace  # moved
