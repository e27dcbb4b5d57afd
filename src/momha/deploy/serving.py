# ruff: noqa
# fmt: off
from momha.deploy.server import serve  # moved
