# ruff: noqa
# fmt: off
from momha.kinds.math.notation import written  # moved
from momha.kinds.math.notation import wanted_answer  # moved
from momha.kinds.math.notation import given_answer  # moved
from momha.kinds.math.notation import has_decimal_commas  # moved
from momha.kinds.math.notation import tidy  # moved
from momha.kinds.math.notation import is_one_value  # moved
from momha.kinds.math.notation import without_units  # moved
from momha.kinds.math.notation import plainly_equal  # moved
