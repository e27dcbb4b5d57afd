# ruff: noqa
# fmt: off
from momha.kinds.code import Verdict  # moved
