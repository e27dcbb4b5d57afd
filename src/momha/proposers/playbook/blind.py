# ruff: noqa
# fmt: off
from momha.kinds.classify.moves import blind_moves  # moved
