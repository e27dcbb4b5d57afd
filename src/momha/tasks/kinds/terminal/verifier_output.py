# ruff: noqa
# fmt: off
from momha.kinds.terminal.episodes import shows_failed_download  # moved
