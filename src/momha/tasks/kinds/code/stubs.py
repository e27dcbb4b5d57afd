# ruff: noqa
# fmt: off
from momha.kinds.code.suites import Stub  # moved
from momha.kinds.code.suites import find_stub  # moved
