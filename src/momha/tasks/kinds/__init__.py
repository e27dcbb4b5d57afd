"""One module a kind of task."""

from collections.abc import Mapping
from typing import Protocol

from momha.base.errors import InputError
from momha.tasks.kinds import classify
from momha.tasks.metrics import Metric
from momha.tasks.task import Row, TaskInfo

DEFAULT = "classify"


class Kind(Protocol):
    @property
    def METRICS(self) -> Mapping[str, Metric]: ...

    def score(self, prediction: object, target: str) -> float:
        """From 0 to 1."""

    def baseline(self, info: TaskInfo, prompt: str | None) -> str:
        """The source of a zero-shot harness, around the user's prompt if there is one."""


_KINDS: dict[str, Kind] = {"classify": classify}


def get(name: str) -> Kind:
    if name not in _KINDS:
        raise InputError(f"Unknown kind {name!r}. Known: {', '.join(_KINDS)}.")
    return _KINDS[name]


def metric(info: TaskInfo) -> Metric:
    return get(info.kind).METRICS[info.metric]


def infer(rows: list[Row]) -> str:
    answers = len({row.target for row in rows})
    if answers < 2:
        raise InputError("Every row has the same answer, so there is nothing to search for. Is --target right?")
    if 2 * answers > len(rows):
        raise InputError(
            f"{len(rows)} rows have {answers} different answers: too few rows for each label, or free text. "
            "Check --target, or insist with --kind classify."
        )
    return DEFAULT
