# ruff: noqa
# fmt: off
from momha.kinds.assist import AssistRecipe  # moved
from momha.kinds.assist import screening_moves  # moved
