# ruff: noqa
# fmt: off
from momha.judges.labelled import Naming  # moved
from momha.judges.labelled import Labelled  # moved
from momha.judges.labelled import read_labelled  # moved
