# ruff: noqa
# fmt: off
from momha.kinds.classify.moves import ClassifyRecipe as Recipe  # moved
