# ruff: noqa
# fmt: off
from momha.evaluation.traces import Trace  # moved
from momha.evaluation.traces import Scores  # moved
