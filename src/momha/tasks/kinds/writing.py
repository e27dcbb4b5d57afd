# ruff: noqa
# fmt: off
from momha.kinds.render import baseline_recipe  # moved
from momha.kinds.render import render as source_of  # moved
from momha.kinds.render import named_harness  # moved
