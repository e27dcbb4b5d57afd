# ruff: noqa
# fmt: off
from momha.models.replay import CHECKS  # moved
from momha.models.replay import MOST_CHECKS  # moved
