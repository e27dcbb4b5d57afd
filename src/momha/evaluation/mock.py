# ruff: noqa
# fmt: off
from momha.evaluation.gates import mock_host  # moved
