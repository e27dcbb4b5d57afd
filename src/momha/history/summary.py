# ruff: noqa
# fmt: off
from momha.storage.trace_text import summary  # moved
from momha.storage.trace_text import tokens_by_call  # moved
