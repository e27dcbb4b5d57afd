# ruff: noqa
# fmt: off
from momha.deploy.export import Exported  # moved
from momha.deploy.export import export  # moved
