# ruff: noqa
# fmt: off
from momha.judges.rubric import MOST_CRITERIA  # moved
from momha.judges.rubric import LONGEST_RUBRIC  # moved
from momha.judges.rubric import read_rubric  # moved
from momha.judges.rubric import names_file  # moved
from momha.judges.rubric import criteria_in  # moved
from momha.judges.rubric import Criteria  # moved
