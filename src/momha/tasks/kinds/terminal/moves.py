# ruff: noqa
# fmt: off
from momha.kinds.terminal import TerminalRecipe  # moved
