# ruff: noqa
# fmt: off
from momha.storage.settings import SkillPart  # moved
from momha.storage.settings import _DEFAULTS  # moved
from momha.storage.settings import _ACCURACY_ONLY  # moved
from momha.storage.settings import _OWN_GATES  # moved
from momha.storage.settings import METHODS  # moved
from momha.storage.settings import Screening  # moved
from momha.storage.settings import Method  # moved
from momha.storage.settings import Settings  # moved
from momha.storage.settings import method_from  # moved
