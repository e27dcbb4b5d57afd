# ruff: noqa
# fmt: off
from momha.storage.transfers import Place  # moved
from momha.storage.transfers import Spreads  # moved
from momha.storage.transfers import Matrix  # moved
