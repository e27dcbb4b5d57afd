# ruff: noqa
# fmt: off
from momha.api.check import _ANY_TASK  # moved
from momha.api.check import _ANY_ROWS  # moved
from momha.api.check import Checked  # moved
from momha.api.check import check  # moved
from momha.api.check import _check_against  # moved
from momha.api.check import _check_alone  # moved
