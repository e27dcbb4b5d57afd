# ruff: noqa
# fmt: off
from momha.kinds.safety import grade_request  # moved
