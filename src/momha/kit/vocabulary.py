# ruff: noqa
# fmt: off
from momha.kit.tfidf import GRAM_SIZES  # moved
from momha.kit.tfidf import WHOLE_WORD  # moved
from momha.kit.tfidf import _LONGEST_SPLIT_WORD  # moved
from momha.kit.tfidf import _TEXTS_AT_ONCE  # moved
from momha.kit.tfidf import padded  # moved
from momha.kit.tfidf import word_terms  # moved
from momha.kit.tfidf import Words  # moved
from momha.kit.tfidf import Vocabulary  # moved
