"""`bench:NAME`: a public benchmark as a Task, from its publisher or from a folder of the user's."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from momha.data.files import Record
from momha.data.task import Task
from momha.errors import InputError
from momha.tasks.benchmarks.catalogue import CATALOGUE, Benchmark, ByHand, HubRows

_GROUP = "group"


def load(name: str, data_dir: Path | None) -> Task:
    """Return the benchmark of this name. With a `data_dir`, nothing is downloaded."""
    benchmark = CATALOGUE.get(re.sub("[_:/]", "-", name.strip().lower()))
    if not benchmark:
        raise InputError(f"There is no benchmark {name!r}. Known: {', '.join(CATALOGUE)}.")
    if data_dir:
        return read_task(benchmark, _folder_in(data_dir.expanduser().resolve(), benchmark))
    if isinstance(benchmark.publisher, ByHand):
        raise InputError(
            f"bench:{benchmark.name} has to be downloaded by hand. Get it from {benchmark.publisher.url}, unpack it, "
            f"and name the folder that holds {' and '.join(benchmark.contents)} with --data-dir."
        )
    from momha.tasks.benchmarks.download import downloaded  # Its HTTP client is slow to import.

    return read_task(benchmark, downloaded(benchmark))


def read_task(benchmark: Benchmark, folder: Path) -> Task:
    """Return the Task that a benchmark's files in a folder make."""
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


def _folder_in(data_dir: Path, benchmark: Benchmark) -> Path:
    """Return the folder in `data_dir` that is named after the benchmark, or `data_dir` itself."""
    folders = [data_dir / benchmark.folder_name, data_dir / benchmark.name, data_dir]
    if not (found := [folder for folder in folders if folder.is_dir()]):
        raise InputError(f"There is no folder {data_dir}. {_where_to_get(benchmark)}")
    folder = min(found, key=lambda each: len(benchmark.missing_from(each)))
    if missing := benchmark.missing_from(folder):
        raise InputError(f"{folder} lacks {', '.join(missing)}. {_where_to_get(benchmark)}")
    return folder


def _where_to_get(benchmark: Benchmark) -> str:
    publisher = benchmark.publisher
    form = " (each split saved as JSON Lines)" if isinstance(publisher, HubRows) else ""
    otherwise = "" if isinstance(publisher, ByHand) else ", or leave out --data-dir to have them downloaded"
    return (
        f"bench:{benchmark.name} needs {', '.join(benchmark.contents)} in --data-dir or in its folder "
        f"{benchmark.folder_name}. Get them from {publisher.url}{form}{otherwise}."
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
    """Report a record of another shape. Many benchmarks have a test.jsonl, so a wrong folder may get this far."""
    try:
        yield
    except (KeyError, TypeError, AttributeError) as error:
        fault = f"lacks the field {error}" if isinstance(error, KeyError) else "has a value of another type"
        raise InputError(f"{what} is not as bench:{benchmark.name} is published: a record {fault}.") from None
