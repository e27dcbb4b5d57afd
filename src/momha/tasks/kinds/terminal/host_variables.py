# ruff: noqa
# fmt: off
from momha.kinds.terminal.harbor import ALLOW  # moved
from momha.kinds.terminal.harbor import for_harbor  # moved
from momha.kinds.terminal.harbor import refuse_requests  # moved
