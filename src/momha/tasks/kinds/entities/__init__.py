# ruff: noqa
# fmt: off
from momha.kinds.entities import EntitiesRecipe  # moved
from momha.kinds.entities import Entities  # moved
from momha.kinds.entities import KIND  # moved
