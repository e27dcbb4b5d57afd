# ruff: noqa
# fmt: off
from momha.kinds.terminal.episodes import SHELL  # moved
from momha.kinds.terminal.episodes import BrokenError  # moved
from momha.kinds.terminal.episodes import Verified  # moved
from momha.kinds.terminal.episodes import Episode  # moved
