# ruff: noqa
# fmt: off
from momha.data.files.json_files import SUFFIXES  # moved
from momha.data.files.json_files import _NOT_JSON  # moved
from momha.data.files.json_files import _FILLED_LINE  # moved
from momha.data.files.json_files import SpelledNumber  # moved
from momha.data.files.json_files import _number  # moved
from momha.data.files.json_files import _DECODER  # moved
from momha.data.files.json_files import read_json_lines  # moved
from momha.data.files.json_files import read_json  # moved
from momha.data.files.json_files import read_yaml  # moved
from momha.data.files.json_files import read_folder  # moved
from momha.data.files.json_files import read_one_of_many  # moved
from momha.data.files.json_files import _parsed  # moved
from momha.data.files.json_files import _lines  # moved
from momha.data.files.json_files import _objects  # moved
from momha.data.files.json_files import _unwrapped  # moved
from momha.data.files.json_files import _promptfoo_tests  # moved
from momha.data.files.json_files import _is_by_column  # moved
from momha.data.files.json_files import _alike  # moved
