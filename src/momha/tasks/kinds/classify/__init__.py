# ruff: noqa
# fmt: off
from momha.kinds.classify.moves import score  # moved
from momha.kinds.classify import Classify  # moved
from momha.kinds.classify import KIND  # moved
