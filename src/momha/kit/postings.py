# ruff: noqa
# fmt: off
from momha.kit.tfidf import _COMMON_SHARE  # moved
from momha.kit.tfidf import _FEWEST_HOLDERS  # moved
from momha.kit.tfidf import Postings  # moved
