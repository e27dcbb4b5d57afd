# ruff: noqa
# fmt: off
from momha.evaluation.intervals import Spread  # moved
from momha.evaluation.intervals import groups_of  # moved
from momha.evaluation.intervals import numbered  # moved
from momha.evaluation.intervals import by_group  # moved
from momha.evaluation.intervals import usual_size  # moved
from momha.evaluation.intervals import over_models  # moved
