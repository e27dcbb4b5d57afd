# ruff: noqa
# fmt: off
from momha.tasks.splits import _WANTED_UNITS  # moved
from momha.tasks.splits import _TANGLE_SHARE  # moved
from momha.tasks.splits import units  # moved
from momha.tasks.splits import grouped  # moved
from momha.tasks.splits import _tangling  # moved
from momha.tasks.splits import tied  # moved
from momha.tasks.splits import _joint_names  # moved
from momha.tasks.splits import _unit  # moved
from momha.tasks.splits import draw_with_twins as draw  # moved
from momha.tasks.splits import _thinned  # moved
from momha.tasks.splits import apart_from  # moved
