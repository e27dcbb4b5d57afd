# ruff: noqa
# fmt: off
from momha.kinds import DEFAULT  # moved
from momha.kinds import NAMES  # moved
from momha.kinds import OWN_SCORE  # moved
from momha.kinds import get  # moved
from momha.kinds import infer  # moved
from momha.kinds import metric  # moved
from momha.kinds import metrics_by_part  # moved
