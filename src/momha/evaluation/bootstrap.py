# ruff: noqa
# fmt: off
from momha.evaluation.intervals import resample  # moved
from momha.evaluation.intervals import outer_ends  # moved
