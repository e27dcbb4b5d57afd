# ruff: noqa
# fmt: off
from momha.evaluation.scoring import is_unread  # moved
from momha.evaluation.scoring import answering_call  # moved
