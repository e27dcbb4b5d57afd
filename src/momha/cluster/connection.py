# ruff: noqa
# fmt: off
from momha.sandbox.ray.connection import has_token  # moved
