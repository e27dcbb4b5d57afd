# ruff: noqa
# fmt: off
from momha.errors import MomhaError  # moved
from momha.errors import InputError  # moved
from momha.errors import RejectedError  # moved
from momha.errors import ColumnsError  # moved
from momha.errors import BudgetError  # moved
from momha.errors import StoppedError  # moved
from momha.errors import HarnessError  # moved
