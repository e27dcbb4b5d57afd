# ruff: noqa
# fmt: off
from momha.kinds.code.suites import SECONDS  # moved
from momha.kinds.code.suites import MOST_SECONDS  # moved
from momha.kinds.code.suites import Suite  # moved
from momha.kinds.code.suites import suite_of  # moved
from momha.kinds.code.suites import check_can_fail  # moved
from momha.kinds.code.suites import shown_example  # moved
from momha.kinds.code.suites import count_asserts  # moved
from momha.kinds.code.suites import has_assert  # moved
