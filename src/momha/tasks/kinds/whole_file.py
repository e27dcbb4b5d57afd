"""What is worked out once for a task, rather than for each of its rows."""

import weakref
from collections.abc import Callable
from typing import Generic, TypeVar

from momha.tasks.files import Record
from momha.tasks.flattening import read_table
from momha.tasks.task import Task

T = TypeVar("T")


class OnceATask(Generic[T]):
    """A function of a task and any names, which keeps its latest answer."""

    def __init__(self, work_out: Callable[..., T]) -> None:
        self._work_out = work_out
        self._last: tuple[weakref.ref[Task], tuple[str, ...], T] | None = None

    def __call__(self, task: Task, *names: str) -> T:
        last = self._last
        if last is None or last[0]() is not task or last[1] != names:
            last = self._last = weakref.ref(task), names, self._work_out(task, *names)
        return last[2]


def column_fact(decide: Callable[[list[Record], str], T]) -> OnceATask[T]:
    """What one row cannot tell of a column, but all of a task's records can."""

    def work_out(task: Task, column: str) -> T:
        return decide([record for source in task.given_splits for record in read_table(task, source).records], column)

    return OnceATask(work_out)
