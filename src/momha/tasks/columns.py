# ruff: noqa
# fmt: off
from momha.data.columns import ANSWER_NAMES  # moved
from momha.data.columns import as_answer  # moved
from momha.data.columns import names  # moved
from momha.data.columns import named  # moved
from momha.data.columns import _spellings  # moved
from momha.data.columns import find  # moved
from momha.data.columns import cell  # moved
from momha.data.columns import by_plain_name  # moved
