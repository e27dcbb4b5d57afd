# ruff: noqa
# fmt: off
from momha.judges.judge import LONGEST_REPLY  # moved
from momha.judges.judge import T  # moved
from momha.judges.judge import NotEnglishError  # moved
from momha.judges.judge import Judge  # moved
