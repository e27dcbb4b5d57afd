# ruff: noqa
# fmt: off
from momha.kinds.choice import Form  # moved
from momha.kinds.choice import form_of  # moved
