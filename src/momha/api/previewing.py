# ruff: noqa
# fmt: off
from momha.search.preview import _LONGEST_TURN  # moved
from momha.search.preview import _MOST_TURNS  # moved
from momha.search.preview import _TRAIN_ROWS  # moved
from momha.search.preview import first_request  # moved
from momha.search.preview import dry_run  # moved
