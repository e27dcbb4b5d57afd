# ruff: noqa
# fmt: off
from momha.data.columns import _INDEX  # moved
from momha.data.columns import _SAMPLE_ROWS  # moved
from momha.data.columns import _ITEMS_SHOWN  # moved
from momha.data.columns import _DEEPEST_SHOWN  # moved
from momha.data.columns import _MOST_SHOWN  # moved
from momha.data.columns import value_at  # moved
from momha.data.columns import is_within  # moved
from momha.data.columns import column_at  # moved
from momha.data.columns import _paths_in  # moved
