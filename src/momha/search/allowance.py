# ruff: noqa
# fmt: off
from momha.history.settings import Settings

whole_budget = Settings.ceiling
