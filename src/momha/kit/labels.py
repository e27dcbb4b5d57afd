# ruff: noqa
# fmt: off
from momha.kit.text import _DECORATION  # moved
from momha.kit.text import normalise  # moved
from momha.kit.text import mentioned_labels  # moved
from momha.kit.text import _loosen  # moved
from momha.kit.text import _mentioned  # moved
