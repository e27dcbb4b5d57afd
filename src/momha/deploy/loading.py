# ruff: noqa
# fmt: off
from momha.deploy.load import load  # moved
from momha.deploy.load import aload  # moved
