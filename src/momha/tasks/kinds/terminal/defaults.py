# ruff: noqa
# fmt: off
from momha.kinds.terminal.defaults import TURNS  # moved
from momha.kinds.terminal.defaults import CONCURRENCY  # moved
from momha.kinds.terminal.defaults import is_terminal  # moved
from momha.kinds.terminal.defaults import completed  # moved
from momha.kinds.terminal.defaults import with_longer_replies  # moved
from momha.kinds.terminal.defaults import limits_for  # moved
