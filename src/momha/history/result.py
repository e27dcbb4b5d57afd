# ruff: noqa
# fmt: off
from momha.storage.results import Columns  # moved
from momha.storage.results import Tested  # moved
from momha.storage.results import Result  # moved
from momha.storage.results import Waiting  # moved
