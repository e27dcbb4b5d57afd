# ruff: noqa
# fmt: off
from momha.data.files.source import LARGEST_FILE  # moved
from momha.data.files.source import LARGEST_WORKBOOK  # moved
from momha.data.files.source import MOST_ROWS  # moved
from momha.data.files.source import MOST_CELLS  # moved
from momha.data.files.source import LONGEST_ROW  # moved
from momha.data.files.source import LONGEST_CELL  # moved
from momha.data.files.source import too_large  # moved
from momha.data.files.source import check_file_size  # moved
from momha.data.files.source import check_counts  # moved
from momha.data.files.source import within_limits  # moved
from momha.data.files.source import _check_long_row  # moved
