# ruff: noqa
# fmt: off
from momha.kinds.extract.compare import T  # moved
from momha.kinds.extract.compare import infer_rule  # moved
from momha.kinds.extract.compare import same  # moved
