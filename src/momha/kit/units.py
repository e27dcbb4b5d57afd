# ruff: noqa
# fmt: off
from momha.kit.values import _MORE_UNITS  # moved
from momha.kit.values import _MORE_SCALES  # moved
from momha.kit.values import _SHORT_SCALES  # moved
from momha.kit.values import _CHANGES  # moved
from momha.kit.values import _BY_SIGN  # moved
from momha.kit.values import _TOKEN  # moved
from momha.kit.values import _LONGEST_NAME  # moved
from momha.kit.values import _LONGEST_TAIL  # moved
from momha.kit.values import TEXT  # moved
from momha.kit.values import _MONEY  # moved
from momha.kit.values import _NUMBER_END  # moved
from momha.kit.values import _WORDS  # moved
from momha.kit.values import _VARIABLE  # moved
from momha.kit.values import Unit  # moved
from momha.kit.values import split_unit  # moved
from momha.kit.values import read_quantities  # moved
from momha.kit.values import known_unit  # moved
from momha.kit.values import units_agree  # moved
from momha.kit.values import has_variable  # moved
from momha.kit.values import _same_word  # moved
from momha.kit.values import _words_after  # moved
from momha.kit.values import _unit  # moved
from momha.kit.values import _currency  # moved
from momha.kit.values import _tokens  # moved
from momha.kit.values import _named  # moved
from momha.kit.values import _names  # moved
