# ruff: noqa
# fmt: off
from momha.evaluation.intervals import TAIL  # moved
from momha.evaluation.intervals import Floats  # moved
from momha.evaluation.intervals import paired_interval  # moved
