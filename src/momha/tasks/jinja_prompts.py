# ruff: noqa
# fmt: off
from momha.data.jinja_prompts import Uses  # moved
from momha.data.jinja_prompts import uses_of  # moved
from momha.data.jinja_prompts import _included  # moved
from momha.data.jinja_prompts import _names  # moved
from momha.data.jinja_prompts import _dotted  # moved
from momha.data.jinja_prompts import _optional  # moved
