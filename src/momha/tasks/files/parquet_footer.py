# ruff: noqa
# fmt: off
from momha.data.files.parquet import _MAGIC  # moved
from momha.data.files.parquet import _TRUE  # moved
from momha.data.files.parquet import _FALSE  # moved
from momha.data.files.parquet import _BYTE  # moved
from momha.data.files.parquet import _I16  # moved
from momha.data.files.parquet import _I32  # moved
from momha.data.files.parquet import _I64  # moved
from momha.data.files.parquet import _DOUBLE  # moved
from momha.data.files.parquet import _BINARY  # moved
from momha.data.files.parquet import _LIST  # moved
from momha.data.files.parquet import _SET  # moved
from momha.data.files.parquet import _MAP  # moved
from momha.data.files.parquet import _STRUCT  # moved
from momha.data.files.parquet import _Footer  # moved
from momha.data.files.parquet import _read_footer  # moved
from momha.data.files.parquet import _struct  # moved
from momha.data.files.parquet import _value  # moved
from momha.data.files.parquet import _varint  # moved
