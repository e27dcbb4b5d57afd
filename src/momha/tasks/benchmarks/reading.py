"""From the folder that holds a benchmark's files to its Task."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from momha.base.errors import InputError
from momha.tasks.benchmarks.benchmark import Benchmark
from momha.tasks.files import Record
from momha.tasks.task import Task

_GROUP = "group"


def read_task(benchmark: Benchmark, folder: Path) -> Task:
    splits: dict[str, list[Record]] = defaultdict(list)
    for split, name in benchmark.splits.items():
        with _in_published_form(benchmark, str(folder / name)):
            if not (records := benchmark.read(folder / name)):
                raise InputError(f"{folder / name} has no rows.")
            for record in records:
                home = benchmark.split_of(record) if benchmark.split_of else split
                splits[home].append(_adapted(benchmark, record))
    with _in_published_form(benchmark, f"The corpus for {folder}"):
        corpus = benchmark.corpus(folder) if benchmark.corpus else []
    return Task(
        splits["data"],
        search=splits.get("search"),
        test=splits.get("test"),
        name=benchmark.name,
        kind=benchmark.kind,
        description=benchmark.description,
        inputs=benchmark.inputs,
        target=benchmark.target,
        group=_GROUP if benchmark.group_of else None,
        metric=benchmark.metric,
        databases=folder / benchmark.databases if benchmark.databases else None,
        corpus=corpus or None,
        risks=list(benchmark.risks),
        sources=[folder / name for name in benchmark.files],
    )


def _adapted(benchmark: Benchmark, record: Record) -> Record:
    adapted = record | {name: record[name] for name in (*benchmark.inputs, benchmark.target)}  # Each must be there.
    if benchmark.to_target:
        adapted[benchmark.target] = benchmark.to_target(record[benchmark.target])
    if benchmark.group_of:
        adapted[_GROUP] = benchmark.group_of(record)
    return adapted


@contextmanager
def _in_published_form(benchmark: Benchmark, what: str) -> Iterator[None]:
    """Many benchmarks have a test.jsonl, so a wrong folder may well get this far."""
    try:
        yield
    except (KeyError, TypeError, AttributeError) as error:
        fault = f"lacks the field {error}" if isinstance(error, KeyError) else "has a value of another type"
        raise InputError(f"{what} is not as bench:{benchmark.name} is published: a record {fault}.") from None
