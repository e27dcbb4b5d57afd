# ruff: noqa
# fmt: off
from momha.data.inference import _MOST_CELLS  # moved
from momha.data.inference import _MEDIA  # moved
from momha.data.inference import _PATH  # moved
from momha.data.inference import _BASE64  # moved
from momha.data.inference import holds_files  # moved
from momha.data.inference import _is_file  # moved
from momha.data.inference import _types  # moved
