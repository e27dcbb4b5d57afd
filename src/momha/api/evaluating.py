# ruff: noqa
# fmt: off
from momha.api.evaluate import Evaluated  # moved
from momha.api.evaluate import evaluate  # moved
