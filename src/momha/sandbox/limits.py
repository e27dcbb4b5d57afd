# ruff: noqa
# fmt: off
from momha.sandbox.protocol import Limits  # moved
