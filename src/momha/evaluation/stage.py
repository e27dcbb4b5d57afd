# ruff: noqa
# fmt: off
from momha.evaluation.evaluator import Runner as Stage  # moved
