"""`momha.optimize` and `momha.resume`."""

import shlex
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from momha import proposers
from momha.api.machinery import open_evaluator
from momha.api.project import Job, PathLike, TaskLike, read_harness, resolve
from momha.base.errors import BudgetError, InputError, StoppedError
from momha.base.storage import read_text
from momha.base.tasking import run_blocking
from momha.deploy.bundle import write_bundle
from momha.evaluation.gates import Gates
from momha.evaluation.runner import Evaluator
from momha.history.candidates import Proposal
from momha.history.result import Result
from momha.history.run import Run, check_free
from momha.history.settings import Settings
from momha.models.budget import MemoryLedger
from momha.models.config import MAIN, restore
from momha.models.providers import fetch_weights
from momha.proposers import Proposer
from momha.report.progress import Progress
from momha.sandbox import guard
from momha.search.allowance import Allowance
from momha.search.context import Observer, Search
from momha.search.finish import finish
from momha.search.loop import search_until_done
from momha.tasks import kinds
from momha.tasks.prepare import prepare
from momha.tasks.task import Dataset, TaskInfo


def optimize(
    task: TaskLike,
    *,
    out: PathLike | None = None,
    proposer: Proposer | str | None = None,
    progress: bool = True,
    **options: Any,
) -> Result:
    """Search for the best harness, test it on the sealed split, and write it to `<out>/best`.

    `options` are `model`, `prompt` or `harness`, and the fields of `Task` and `Settings`.
    """
    name = proposer if proposer is None or isinstance(proposer, str) else proposer.name
    job = resolve(task, {**options, "proposer": name})
    chosen = _proposer(proposer, job.settings)
    if out is not None:
        check_free(Path(out))
    dataset = prepare(job.task)
    baseline = _baseline(job, dataset.info)
    guard.check(baseline.source)
    path = Path(out) if out is not None else _new_folder(dataset.info.name)

    async def start(observer: Observer) -> Result:
        for note in dataset.notes:
            observer.say(note)
        hidden = [*job.task.files(), path]
        async with open_evaluator(dataset, job.models, job.settings, MemoryLedger(), hidden) as evaluator:
            await Gates(evaluator, dataset.search).check_own(baseline.source)
            Run.create(path, dataset, evaluator.gateway.models, job.settings, baseline, job.task.files())
            with Run.locked(path) as run:
                evaluator.gateway.budget.ledger = run.ledger()
                return await _carry_on(run, dataset, evaluator, chosen, observer)

    fetch_weights(job.models.values())
    with Progress(progress) as observer:
        return run_blocking(start(observer))


def resume(
    run: PathLike,
    *,
    candidates: int | None = None,
    max_tokens: int | None = None,
    max_cost: float | None = None,
    max_time: float | None = None,
    concurrency: int | None = None,
    base_url: str | None = None,
    headers: dict[str, str] | None = None,
    proposer: Proposer | None = None,
    progress: bool = True,
) -> Result:
    """Carry on with a run. `candidates`, `max_tokens` and `max_cost` are new totals for the whole run."""
    changes = {
        "candidates": candidates,
        "max_tokens": max_tokens,
        "max_cost": max_cost,
        "max_time": max_time,
        "concurrency": concurrency,
    }
    with Run.locked(Path(run)) as opened, Progress(progress) as observer:
        given = {name: value for name, value in changes.items() if value is not None}
        settings = Settings(**dict(opened.record.settings) | given)
        chosen, dataset = _proposer(proposer, settings), opened.dataset()
        models = restore(opened.record.models, base_url=base_url, headers=headers)

        async def reopen() -> Result:
            hidden = [*map(Path, opened.record.data_files), opened.path]
            async with open_evaluator(dataset, models, settings, opened.ledger(), hidden) as evaluator:
                opened.update(settings, models)
                return await _carry_on(opened, dataset, evaluator, chosen, observer)

        fetch_weights(models.values())
        return run_blocking(reopen())


async def _carry_on(run: Run, dataset: Dataset, evaluator: Evaluator, proposer: Proposer, observer: Observer) -> Result:
    observer.say(
        f"Run {run.path}: {len(dataset.info.labels)} labels; {len(dataset.train)} train, {len(dataset.search)} "
        f"search and {len(dataset.test)} test rows; model {evaluator.gateway.models[MAIN].name}."
    )
    search = Search(run, dataset, evaluator, Allowance(evaluator.gateway.budget, run.history, dataset), observer)
    resume_command = f"momha resume {shlex.quote(str(run.path))}"
    try:
        result = await finish(search, await search_until_done(search, proposer))
    except BudgetError as error:
        raise BudgetError(f"{error} Nothing is lost; give a larger budget to: {resume_command}") from None
    except (StoppedError, OSError) as error:
        raise StoppedError(f"{error}\nNothing is lost. To carry on: {resume_command}") from error
    write_bundle(run, result.best, run.best_folder)
    run.set_result(result)
    return result


def _proposer(given: Proposer | str | None, settings: Settings) -> Proposer:
    return proposers.get(settings.proposer) if given is None or isinstance(given, str) else given


def _baseline(job: Job, info: TaskInfo) -> Proposal:
    if job.harness:
        source = read_harness(job.harness)
        return Proposal(name="baseline", source=source, hypothesis="Your harness, as it is.", memo={"own": True})
    prompt = read_text(job.prompt).replace("\r\n", "\n").replace("\r", "\n").strip() if job.prompt else None
    if prompt == "":
        raise InputError(f"{job.prompt} is empty.")
    return Proposal(
        name="baseline",
        source=kinds.get(info.kind).baseline(info, prompt),
        hypothesis="Your prompt, as it is." if prompt else "Zero-shot: list the labels and allow only those.",
        memo={"prompt": prompt},
    )


def _new_folder(task_name: str) -> Path:
    stem = f"runs/{task_name}-{datetime.now():%Y%m%d-%H%M%S}"
    return next(path for n in count(1) if not (path := Path(stem if n == 1 else f"{stem}-{n}")).exists())
