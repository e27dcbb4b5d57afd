# ruff: noqa
# fmt: off
from momha.api.runs import NewRun as Start  # moved
from momha.api.runs import baseline_of  # moved
