# ruff: noqa
# fmt: off
from momha.data.files.conll import TAG  # moved
from momha.data.files.conll import _DOCUMENT_MARK  # moved
from momha.data.files.conll import read_conll  # moved
from momha.data.files.conll import tagged_entities  # moved
