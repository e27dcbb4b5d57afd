# ruff: noqa
# fmt: off
from momha.kinds.terminal.episodes import Clock  # moved
