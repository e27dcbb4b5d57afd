# ruff: noqa
# fmt: off
from momha.kinds.verify import SURE  # moved
from momha.kinds.verify import VerifyRecipe  # moved
