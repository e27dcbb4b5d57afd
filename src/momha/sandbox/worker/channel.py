# ruff: noqa
# fmt: off
from momha.sandbox.worker.client import _plain  # moved
from momha.sandbox.worker.client import _CHUNK  # moved
from momha.sandbox.worker.client import _encode  # moved
from momha.sandbox.worker.client import _decode  # moved
from momha.sandbox.worker.client import Channel  # moved
from momha.sandbox.worker.client import Printed  # moved
