# ruff: noqa
# fmt: off
from momha.storage.history import USER  # moved
from momha.storage.history import IMPORTED  # moved
from momha.storage.history import Origin  # moved
from momha.storage.history import Proposal  # moved
from momha.storage.history import Candidate  # moved
from momha.storage.history import write_rows  # moved
from momha.storage.history import read_rows  # moved
from momha.storage.history import History  # moved
