# ruff: noqa
# fmt: off
from momha.kit.classifier import _COMMON_SHARE  # moved
from momha.kit.classifier import _MOST_COMMON_WEIGHTS  # moved
from momha.kit.classifier import _AT_ONCE  # moved
from momha.kit.classifier import _READ_AT_ONCE  # moved
from momha.kit.classifier import _DRAWS  # moved
from momha.kit.classifier import SparseWeights  # moved
from momha.kit.classifier import _TextsWeights  # moved
from momha.kit.classifier import _seen_together  # moved
