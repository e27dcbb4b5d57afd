# ruff: noqa
# fmt: off
from momha.kinds.choice import ChoiceRecipe  # moved
