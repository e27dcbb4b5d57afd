# ruff: noqa
# fmt: off
from momha.sandbox.programs import _PARTS  # moved
from momha.sandbox.programs import _SYSTEM  # moved
from momha.sandbox.programs import _BESIDE_BIN  # moved
from momha.sandbox.programs import _LONGEST_CHAIN  # moved
from momha.sandbox.programs import words  # moved
from momha.sandbox.programs import named_files  # moved
from momha.sandbox.programs import roots  # moved
from momha.sandbox.programs import _install  # moved
from momha.sandbox.programs import _needs  # moved
