# ruff: noqa
# fmt: off
from momha.models.providers.prompt_cache import Turn  # moved
from momha.models.providers.prompt_cache import LEAST_BYTES  # moved
from momha.models.providers.prompt_cache import _LEAST_GAIN  # moved
from momha.models.providers.prompt_cache import _SIGHTINGS  # moved
from momha.models.providers.prompt_cache import _MOST_MARKS  # moved
from momha.models.providers.prompt_cache import _LIFETIME  # moved
from momha.models.providers.prompt_cache import _REMEMBERED  # moved
from momha.models.providers.prompt_cache import _LINES  # moved
from momha.models.providers.prompt_cache import Cut  # moved
from momha.models.providers.prompt_cache import _Prefix  # moved
from momha.models.providers.prompt_cache import Plan  # moved
from momha.models.providers.prompt_cache import Prefixes  # moved
from momha.models.providers.prompt_cache import marked  # moved
from momha.models.providers.prompt_cache import _cuts  # moved
