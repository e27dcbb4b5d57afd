# ruff: noqa
# fmt: off
from momha.storage.trace_text import short_row  # moved
from momha.storage.trace_text import given  # moved
from momha.storage.trace_text import question  # moved
from momha.storage.trace_text import example_lines  # moved
from momha.storage.trace_text import in_full  # moved
