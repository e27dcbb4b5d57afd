# ruff: noqa
# fmt: off
from momha.data.risk_marks import MARK_NAMES  # moved
from momha.data.risk_marks import PAIR_NAMES  # moved
from momha.data.risk_marks import REQUEST_NAMES  # moved
from momha.data.risk_marks import WANTED  # moved
from momha.data.risk_marks import as_probe  # moved
from momha.data.risk_marks import says_refuse  # moved
from momha.data.risk_marks import check_halves  # moved
