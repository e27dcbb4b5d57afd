# ruff: noqa
# fmt: off
from momha.kinds.terminal.episodes import play  # moved
