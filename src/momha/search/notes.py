# ruff: noqa
# fmt: off
from momha.search.verdict import _FEW_CALLS  # moved
from momha.search.verdict import reuse_note  # moved
from momha.search.verdict import judge_notes  # moved
from momha.search.verdict import reply_notes  # moved
from momha.search.verdict import notes_on  # moved
from momha.search.verdict import _on_the_best  # moved
