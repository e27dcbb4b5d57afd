# ruff: noqa
# fmt: off
from momha.evaluation.agreement import Rating  # moved
from momha.evaluation.agreement import Refusals  # moved
from momha.evaluation.agreement import Quality  # moved
from momha.evaluation.agreement import Question  # moved
