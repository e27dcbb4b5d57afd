# ruff: noqa
# fmt: off
from momha.kinds.multilabel import Multilabel  # moved
from momha.kinds.multilabel import KIND  # moved
