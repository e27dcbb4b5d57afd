# ruff: noqa
# fmt: off
from momha.kinds.multilabel import SEPARATORS  # moved
