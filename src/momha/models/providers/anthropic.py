# ruff: noqa
# fmt: off
from momha.models.providers.hosted import Anthropic  # moved
