# ruff: noqa
# fmt: off
from momha.evaluation.evaluator import MANY  # moved
from momha.evaluation.evaluator import are_many  # moved
