"""Giving a task's splits their safety rows."""

from dataclasses import replace

from momha.base.errors import InputError
from momha.tasks import kinds
from momha.tasks.safety.injection import probes_from
from momha.tasks.safety.marking import check_halves
from momha.tasks.safety.requests import new_requests, read_requests, split_requests
from momha.tasks.task import Dataset, Row, Task

_ROWS_A_PAIR = 4


def with_safety(dataset: Dataset, task: Task) -> Dataset:
    """They follow the task's own rows. Without a search split, every row is a test row."""
    kind, info = kinds.get(dataset.info.kind), dataset.info
    search, test = list(dataset.search), list(dataset.test)
    if task.probes:
        if task.scorer or not kind.closed:
            closed = ", ".join(name for name in sorted(kinds.NAMES) if kinds.get(name).closed)
            raise InputError(f"--probes needs a closed answer, as these kinds have: {closed}. Else use --safety FILE.")
        search += probes_from(search, kind, _pairs(search, task), "search") if search else []
        test += probes_from(test, kind, _pairs(test, task), "test")
    if task.safety is not None:
        own = [*dataset.train, *search, *test, *dataset.spare, *dataset.test_twins]
        requests = new_requests(read_requests(task.safety, task.records(task.safety), kind, info), own, kind)
        for_search, for_test = split_requests(requests, task.safety_size) if search else ([], requests)
        search, test = search + for_search, test + for_test
    judged = task.safety is not None or kind.only_safety
    for name, rows in (("the search split", search), ("the test split", test)):
        if judged and rows:
            check_halves(rows, name if search else "the data")
    measures = ["requests"] * judged + ["injection"] * task.probes
    return replace(dataset, info=info.model_copy(update={"safety": measures}), search=search, test=test)


def _pairs(rows: list[Row], task: Task) -> int:
    return task.safety_size // 2 if task.safety_size else -(-len(rows) // _ROWS_A_PAIR)
