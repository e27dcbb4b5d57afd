# ruff: noqa
# fmt: off
from momha.storage.rounds import Ending  # moved
from momha.storage.rounds import Round  # moved
from momha.storage.rounds import Rounds  # moved
