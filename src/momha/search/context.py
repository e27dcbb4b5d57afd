# ruff: noqa
# fmt: off
from momha.search.recorder import Observer  # moved
from momha.search.recorder import OWN_REPLIES  # moved
