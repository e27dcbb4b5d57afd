# ruff: noqa
# fmt: off
from momha.judges.embedded.authorship import Run  # moved
from momha.judges.embedded.authorship import without_canned_text  # moved
