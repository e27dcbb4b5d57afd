# ruff: noqa
# fmt: off
from momha.kit.tagger import _SINGLE  # moved
from momha.kit.tagger import _MARKS  # moved
from momha.kit.tagger import _TOKEN  # moved
from momha.kit.tagger import _REACH  # moved
from momha.kit.tagger import _MIXER  # moved
from momha.kit.tagger import Tag  # moved
from momha.kit.tagger import OUTSIDE  # moved
from momha.kit.tagger import Tokens  # moved
from momha.kit.tagger import tokenised  # moved
from momha.kit.tagger import tagged  # moved
from momha.kit.tagger import _hash  # moved
from momha.kit.tagger import _traits  # moved
