# ruff: noqa
# fmt: off
from momha.base.concurrency import T  # moved
from momha.base.concurrency import _CLEAN_UP_SECONDS  # moved
from momha.base.concurrency import _OBJECTS_A_COLLECTION  # moved
from momha.base.concurrency import gather  # moved
from momha.base.concurrency import BackgroundLoop  # moved
from momha.base.concurrency import run_blocking  # moved
