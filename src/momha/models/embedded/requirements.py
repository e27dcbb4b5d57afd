# ruff: noqa
# fmt: off
from momha.models.embedded import check_runnable  # moved
