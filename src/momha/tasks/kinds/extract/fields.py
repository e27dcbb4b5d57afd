# ruff: noqa
# fmt: off
from momha.kinds.extract.schemas import describe_fields  # moved
