# ruff: noqa
# fmt: off
from momha.storage.transfers import FORMAT  # moved
from momha.storage.transfers import Estimate  # moved
from momha.storage.transfers import Axes  # moved
from momha.storage.transfers import Cell  # moved
from momha.storage.transfers import Standing  # moved
from momha.storage.transfers import Transfer  # moved
from momha.storage.transfers import TransferLedger  # moved
from momha.storage.transfers import save_transfer  # moved
from momha.storage.transfers import read_transfers  # moved
