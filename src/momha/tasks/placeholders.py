# ruff: noqa
# fmt: off
from momha.data.prompt_templates import Field  # moved
from momha.data.prompt_templates import columns_named  # moved
