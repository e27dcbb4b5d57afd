# ruff: noqa
# fmt: off
from momha.sandbox.wire import _START_SECONDS  # moved
from momha.sandbox.wire import _CHUNK  # moved
from momha.sandbox.wire import Line  # moved
