# ruff: noqa
# fmt: off
from momha.data.inference import _LISTING_NAME  # moved
from momha.data.inference import _TOOLS_NAME  # moved
from momha.data.inference import _SHORT_WORDS  # moved
from momha.data.inference import _MOST  # moved
from momha.data.inference import are_labels  # moved
from momha.data.inference import are_short  # moved
from momha.data.inference import is_listing_name  # moved
from momha.data.inference import subject_of  # moved
from momha.data.inference import listed_answers  # moved
