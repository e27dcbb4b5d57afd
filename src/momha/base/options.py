# ruff: noqa
# fmt: off
from momha.base.keywords import unknown_option  # moved
from momha.base.validation import Validated as Options  # moved
from momha.base.validation import explain  # moved
