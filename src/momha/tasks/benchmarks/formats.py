# ruff: noqa
# fmt: off
from momha.tasks.benchmarks.catalogue import _gzipped  # moved
from momha.tasks.benchmarks.catalogue import _conll  # moved
from momha.tasks.benchmarks.catalogue import _tweets  # moved
from momha.tasks.benchmarks.catalogue import _charges  # moved
from momha.tasks.benchmarks.catalogue import _reactants  # moved
from momha.tasks.benchmarks.catalogue import _parts  # moved
from momha.tasks.benchmarks.catalogue import _mbpp_split  # moved
from momha.tasks.benchmarks.catalogue import _original_claim  # moved
from momha.tasks.benchmarks.catalogue import _same_query  # moved
from momha.tasks.benchmarks.catalogue import _math_train  # moved
