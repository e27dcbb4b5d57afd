# ruff: noqa
# fmt: off
from momha.storage.run import SEALED  # moved
from momha.storage.run import WITHHELD  # moved
from momha.storage.rounds import WORKSPACE  # moved
from momha.storage.run import check_free  # moved
