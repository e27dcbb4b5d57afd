# ruff: noqa
# fmt: off
from momha.evaluation.objectives import Point  # moved
from momha.evaluation.objectives import FEWEST_TOKENS  # moved
from momha.evaluation.objectives import REFERENCE_TOKENS  # moved
from momha.evaluation.objectives import j_score  # moved
from momha.evaluation.objectives import hypervolume  # moved
