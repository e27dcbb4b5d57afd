# ruff: noqa
# fmt: off
from momha.kit.matching import _REFERS  # moved
from momha.kit.matching import _LONE_CAPITAL  # moved
from momha.kit.matching import letters  # moved
from momha.kit.matching import lettered  # moved
from momha.kit.matching import option_orders  # moved
from momha.kit.matching import mentioned_letters  # moved
from momha.kit.matching import lone_capitals  # moved
