# ruff: noqa
# fmt: off
from momha.deploy.load import refresh  # moved
