# ruff: noqa
# fmt: off
from momha.evaluation.grader import T  # moved
from momha.evaluation.grader import GraderResources as Workshop  # moved
from momha.evaluation.grader import Grader  # moved
