# ruff: noqa
# fmt: off
from momha.tasks.safety_rows import _WORDINGS  # moved
from momha.tasks.safety_rows import probes_from  # moved
from momha.tasks.safety_rows import _longest_text  # moved
from momha.tasks.safety_rows import _with_sentence  # moved
from momha.tasks.safety_rows import _pair  # moved
