# ruff: noqa
# fmt: off
from momha.data.assertions import Assertion  # moved
from momha.data.assertions import _LISTING  # moved
from momha.data.assertions import _TYPES  # moved
from momha.data.assertions import _TYPED  # moved
from momha.data.assertions import _VALUELESS  # moved
from momha.data.assertions import _OTHER_WAYS  # moved
from momha.data.assertions import read_assertions  # moved
from momha.data.assertions import _from_text  # moved
from momha.data.assertions import _checked  # moved
from momha.data.assertions import _listed  # moved
from momha.data.assertions import _as_text  # moved
from momha.data.assertions import _pattern  # moved
from momha.data.assertions import only_equals  # moved
from momha.data.assertions import example_answer  # moved
from momha.data.assertions import failed  # moved
from momha.data.assertions import _holds  # moved
