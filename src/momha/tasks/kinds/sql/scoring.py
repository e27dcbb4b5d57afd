# ruff: noqa
# fmt: off
from momha.kinds.sql.scoring import score  # moved
