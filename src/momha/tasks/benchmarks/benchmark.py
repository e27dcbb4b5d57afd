# ruff: noqa
# fmt: off
from momha.tasks.benchmarks.catalogue import Files  # moved
from momha.tasks.benchmarks.catalogue import HubRows  # moved
from momha.tasks.benchmarks.catalogue import ByHand  # moved
from momha.tasks.benchmarks.catalogue import Benchmark  # moved
