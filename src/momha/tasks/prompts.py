# ruff: noqa
# fmt: off
from momha.data.prompt_templates import Compiled  # moved
from momha.data.prompt_templates import placeholders  # moved
from momha.data.prompt_templates import compiled  # moved
from momha.data.prompt_templates import stored  # moved
from momha.data.prompt_templates import escaped  # moved
from momha.data.prompt_templates import check_renders  # moved
