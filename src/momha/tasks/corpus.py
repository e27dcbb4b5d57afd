# ruff: noqa
# fmt: off
from momha.data.corpus import LARGEST  # moved
from momha.data.corpus import _TEXT_SUFFIXES  # moved
from momha.data.corpus import _SURROGATE  # moved
from momha.data.corpus import _TEXT_NAMES  # moved
from momha.data.corpus import _SOURCE_NAMES  # moved
from momha.data.corpus import read_corpus  # moved
from momha.data.corpus import copy_of  # moved
from momha.data.corpus import _contents  # moved
from momha.data.corpus import _records  # moved
from momha.data.corpus import _is_within  # moved
from momha.data.corpus import _document  # moved
from momha.data.corpus import _kept  # moved
from momha.data.corpus import _too_large  # moved
