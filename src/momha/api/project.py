# ruff: noqa
# fmt: off
from typing import Any
from momha.base.keywords import checked, declared
from momha.options import ConnectionOptions, OptimizeOptions
from momha.config import Config as Job  # moved
from momha.config import TaskLike  # moved

MODEL_OPTIONS = tuple(declared(ConnectionOptions))


def resolve(task: TaskLike, options: dict[str, Any]) -> Job:
    return Job.of(task, checked(options, OptimizeOptions))
