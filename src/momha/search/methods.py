# ruff: noqa
# fmt: off
from momha.history.settings import METHODS  # moved
from momha.history.settings import method_from  # moved
