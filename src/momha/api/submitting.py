# ruff: noqa
# fmt: off
from momha.api.search import submit  # moved
from momha.api.search import finish  # moved
from momha.api.search import Submitted  # moved
