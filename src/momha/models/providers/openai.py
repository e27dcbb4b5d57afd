# ruff: noqa
# fmt: off
from momha.models.providers.hosted import OpenAI as OpenAICompatible  # moved
