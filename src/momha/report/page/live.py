# ruff: noqa
# fmt: off
from momha.report.page import kept_current  # moved
