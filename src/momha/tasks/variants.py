# ruff: noqa
# fmt: off
from momha.tasks.rows import _FEWEST_SETS  # moved
from momha.tasks.rows import _TELLING_SHARE  # moved
from momha.tasks.rows import _FEWEST_GROUPS  # moved
from momha.tasks.rows import _told_apart  # moved
from momha.tasks.rows import _answers_differ_in_case  # moved
from momha.tasks.rows import _exact  # moved
from momha.tasks.rows import _spelling  # moved
from momha.tasks.rows import _has_words  # moved
