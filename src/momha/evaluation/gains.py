# ruff: noqa
# fmt: off
from momha.evaluation.statistics import Axes  # moved
from momha.evaluation.statistics import gains_of  # moved
from momha.evaluation.statistics import axes_of  # moved
from momha.evaluation.statistics import places_of  # moved
from momha.evaluation.statistics import row_stakes  # moved
from momha.evaluation.statistics import score_gain  # moved
from momha.evaluation.statistics import amount_gain  # moved
