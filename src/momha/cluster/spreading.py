# ruff: noqa
# fmt: off
from momha.sandbox.ray.cluster import Cluster  # moved
from momha.sandbox.ray.cluster import open_cluster  # moved
