# ruff: noqa
# fmt: off
from momha.models.embedded.weights import find_downloaded as at_hand  # moved
