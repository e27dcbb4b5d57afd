# ruff: noqa
# fmt: off
from momha.storage.run import outside_links  # moved
