# ruff: noqa
# fmt: off
from momha.proposers.playbook import recipe_of  # moved
