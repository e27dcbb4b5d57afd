# ruff: noqa
# fmt: off
from momha.kit.concordance import _LETTERS_AT_ONCE  # moved
from momha.kit.concordance import _CODE_BITS  # moved
from momha.kit.concordance import Grams  # moved
from momha.kit.concordance import Spellings  # moved
from momha.kit.concordance import _packed  # moved
