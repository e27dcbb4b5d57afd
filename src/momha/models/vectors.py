# ruff: noqa
# fmt: off
from momha.models.calls import _STORED  # moved
from momha.models.calls import _ROUNDING  # moved
from momha.models.calls import Vector  # moved
from momha.models.calls import pack  # moved
from momha.models.calls import is_intact  # moved
from momha.models.calls import unpack  # moved
