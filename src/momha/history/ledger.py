# ruff: noqa
# fmt: off
from momha.storage.ledger import FileLedger  # moved
