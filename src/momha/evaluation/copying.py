# ruff: noqa
# fmt: off
from momha.evaluation.gates import CopyCheck  # moved
