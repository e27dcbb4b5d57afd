# ruff: noqa
# fmt: off
from momha.storage.run import FORMAT  # moved
from momha.storage.run import RunRecord  # moved
from momha.storage.run import is_workspace  # moved
from momha.storage.run import open_history  # moved
from momha.storage.run import Run  # moved
