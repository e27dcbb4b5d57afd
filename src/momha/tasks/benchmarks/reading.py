# ruff: noqa
# fmt: off
from momha.tasks.benchmarks import read_task  # moved
from momha.tasks.benchmarks import _adapted  # moved
from momha.tasks.benchmarks import _in_published_form  # moved
