# ruff: noqa
# fmt: off
from momha.evaluation.statistics import spreads_of  # moved
from momha.evaluation.statistics import groups_by_content  # moved
