# ruff: noqa
# fmt: off
from momha.history.settings import SkillPart  # moved
from momha.history.settings import Screening  # moved
from momha.history.settings import Method  # moved
