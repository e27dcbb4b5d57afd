# ruff: noqa
# fmt: off
from momha.data.files.tables import ANSWER_NAMES  # moved
from momha.data.files.tables import USUAL_NAMES  # moved
from momha.data.files.tables import _MOST_TITLE_ROWS  # moved
from momha.data.files.tables import _NAME  # moved
from momha.data.files.tables import _NUMBER  # moved
from momha.data.files.tables import _OF_A_TITLE  # moved
from momha.data.files.tables import Line  # moved
from momha.data.files.tables import find_header  # moved
from momha.data.files.tables import row_naming  # moved
from momha.data.files.tables import _like_names  # moved
from momha.data.files.tables import _is_lone_name  # moved
from momha.data.files.tables import _heads_numbers  # moved
from momha.data.files.tables import _filled  # moved
