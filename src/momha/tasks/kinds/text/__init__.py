# ruff: noqa
# fmt: off
from momha.kinds.text import Text  # moved
from momha.kinds.text import KIND  # moved
