# ruff: noqa
# fmt: off
from momha.models.config import ENDPOINT  # moved
from momha.models.config import inherit_endpoint as reached_like  # moved
from momha.models.config import inherit_settings as set_up_like  # moved
from momha.models.config import shares_endpoint  # moved
from momha.models.config import _is_another_server  # moved
