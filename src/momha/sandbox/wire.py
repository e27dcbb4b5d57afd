# ruff: noqa
# fmt: off
from momha.sandbox.conversation import Line  # moved
