"""One package a kind of task, each with a `KIND`. They load on use."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from statistics import fmean

import numpy as np

from momha.base.errors import InputError
from momha.tasks.files import Record
from momha.tasks.kinds.kind import Kind
from momha.tasks.metrics import Metric, mean_score
from momha.tasks.task import Task, TaskInfo, part_of

DEFAULT = "classify"
# In the order in which they are asked whether a task is theirs.
NAMES = (
    *("terminal", "assist", "safety", "sql", "code", "entities", "extract"),
    *("choice", "multilabel", "verify", "math", "text", DEFAULT),
)
OWN_SCORE = "score"  # The metric's name under a scorer of the user's.
_SAMPLE = 200


@cache
def get(name: str) -> Kind:
    if name not in NAMES:
        raise InputError(f"Unknown kind {name!r}. Known: {', '.join(sorted(NAMES))}.")
    kind: Kind = import_module(f"{__name__}.{name}").KIND
    return kind


def infer(task: Task, records: list[Record], target: str | None) -> str:
    sample = records[:: len(records) // _SAMPLE + 1]
    return next((name for name in NAMES if get(name).recognises(task, sample, target)), DEFAULT)


def metric(info: TaskInfo, row_ids: Sequence[str]) -> Metric:
    """For the marks of these rows, in this order. Each data set weighs the same, whatever its size."""
    if parts := metrics_by_part(info, row_ids).values():
        return lambda marks: fmean(part(marks) for part in parts)
    return _plain_metric(info)


def metrics_by_part(info: TaskInfo, row_ids: Sequence[str]) -> dict[str, Metric]:
    names = np.array([part_of(row_id) for row_id in row_ids])

    def only(part: TaskInfo) -> Metric:
        own, whole = names == part.name, _plain_metric(part)
        return lambda marks: whole(marks[own])

    return {part.name: only(part) for part in info.parts if part.name in names}


def _plain_metric(info: TaskInfo) -> Metric:
    return mean_score if info.scorer else get(info.kind).metrics[info.metric]
