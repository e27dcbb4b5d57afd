# ruff: noqa
# fmt: off
from momha.storage.rounds import PROMPT  # moved
from momha.storage.rounds import NOTES  # moved
from momha.storage.rounds import PROPOSALS  # moved
from momha.storage.rounds import HISTORY  # moved
from momha.storage.rounds import Workspace  # moved
from momha.storage.rounds import read_proposals  # moved
