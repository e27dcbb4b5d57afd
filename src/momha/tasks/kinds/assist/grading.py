# ruff: noqa
# fmt: off
from momha.kinds.assist import grade_reply  # moved
