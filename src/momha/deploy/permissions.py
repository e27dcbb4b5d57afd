# ruff: noqa
# fmt: off
from momha.deploy.deployment import permissions  # moved
