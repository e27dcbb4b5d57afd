# ruff: noqa
# fmt: off
from momha.judges.judge import Stance  # moved
from momha.judges.judge import STANCES  # moved
from momha.judges.judge import CREDIT  # moved
from momha.judges.judge import Case  # moved
from momha.judges.judge import Finding  # moved
