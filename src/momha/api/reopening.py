# ruff: noqa
# fmt: off
from momha.api.runs import RunModels as Reached  # moved
from momha.api.runs import run_models as reach  # moved
