# ruff: noqa
# fmt: off
from momha.kinds.multilabel import SetRecipe  # moved
