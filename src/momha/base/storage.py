# ruff: noqa
# fmt: off
from momha.base.files import PathLike  # moved
from momha.base.files import _compact  # moved
from momha.base.files import cache_path  # moved
from momha.base.files import cache_folder  # moved
from momha.base.files import digest  # moved
from momha.base.files import _json_parts  # moved
from momha.base.files import read_bytes  # moved
from momha.base.files import read_text  # moved
from momha.base.files import read_harness  # moved
from momha.base.files import writing  # moved
from momha.base.files import replacing  # moved
from momha.base.files import write_text  # moved
from momha.base.files import write_json  # moved
from momha.base.files import write_jsonl  # moved
from momha.base.files import read_json  # moved
from momha.base.files import read_jsonl  # moved
from momha.base.files import _parse  # moved
from momha.base.files import check_format  # moved
