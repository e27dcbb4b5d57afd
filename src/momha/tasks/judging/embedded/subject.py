# ruff: noqa
# fmt: off
from momha.judges.embedded.authorship import subject  # moved
from momha.judges.embedded.authorship import is_beside_the_point  # moved
