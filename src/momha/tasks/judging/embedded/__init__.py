# ruff: noqa
# fmt: off
from momha.judges.embedded import stance  # moved
from momha.judges.embedded import agreement  # moved
from momha.judges.embedded import can_judge  # moved
from momha.judges.embedded import is_beside_the_point  # moved
from momha.judges.embedded import without_canned_text  # moved
