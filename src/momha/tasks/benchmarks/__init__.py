"""`bench:NAME`: a public benchmark as a Task, from its publisher or from a folder of the user's."""

import re
from pathlib import Path

from momha.base.errors import InputError
from momha.tasks.benchmarks.benchmark import Benchmark, ByHand, HubRows
from momha.tasks.benchmarks.catalogue import CATALOGUE
from momha.tasks.benchmarks.reading import read_task
from momha.tasks.task import Task


def load(name: str, data_dir: Path | None) -> Task:
    """With a `data_dir`, nothing is downloaded."""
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


def _folder_in(data_dir: Path, benchmark: Benchmark) -> Path:
    """A folder in it that is named after the benchmark, or itself."""
    folders = [data_dir / benchmark.folder_name, data_dir / benchmark.name, data_dir]
    if not (found := [folder for folder in folders if folder.is_dir()]):
        raise InputError(f"There is no folder {data_dir}. {_where_to_get(benchmark)}")
    folder = min(found, key=lambda each: len(benchmark.missing_from(each)))
    if missing := benchmark.missing_from(folder):
        raise InputError(f"{folder} lacks {', '.join(missing)}. {_where_to_get(benchmark)}")
    return folder


def _where_to_get(benchmark: Benchmark) -> str:
    publisher = benchmark.publisher
    return (
        f"bench:{benchmark.name} needs {', '.join(benchmark.contents)} in --data-dir or in its folder "
        f"{benchmark.folder_name}. Get them from {publisher.url}"
        + " (each split saved as JSON Lines)" * isinstance(publisher, HubRows)
        + ("." if isinstance(publisher, ByHand) else ", or leave out --data-dir to have them downloaded.")
    )
