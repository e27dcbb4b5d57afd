"""`momha.optimize` and `momha.resume`."""

from pathlib import Path
from typing import Any, Literal, overload

from momha.api.crew import Crew, ProposerLike, names
from momha.api.evaluators import open_evaluator
from momha.api.judges import stored_judge
from momha.api.machinery import conclude, hand_over, new_search, reopened, resumable, say_endpoints
from momha.api.previewing import first_request
from momha.api.project import TaskLike, resolve
from momha.api.proposing_options import FOR_MODEL, model_user, proposer_model, with_fixed_paths
from momha.api.reopening import allow_own, reach
from momha.api.starting import Start
from momha.base.errors import InputError
from momha.base.options import unknown_option
from momha.base.storage import PathLike
from momha.base.tasking import run_blocking
from momha.evaluation.gates import Gates
from momha.history.fingerprints import check_unchanged, fingerprints, of_databases
from momha.history.folder import check_free
from momha.history.result import Result, Waiting
from momha.history.run import Run
from momha.history.settings import Settings
from momha.models.budget import MemoryLedger
from momha.models.config import MAIN, Model, as_settings
from momha.models.gateway import Gateway
from momha.models.providers import fetch_weights
from momha.models.stored import store
from momha.proposers.skills import compose
from momha.report.progress import Progress
from momha.search.context import Observer, Search
from momha.search.loop import search_until_done
from momha.search.outlook import expected_cost, smallest_gain
from momha.tasks import own_code
from momha.tasks.task import Dataset, OwnFunction

_PROPOSER = "proposer"
_CHANGEABLE = (
    *("candidates", "max_tokens", "max_cost", "max_time", "concurrency", "ray"),
    *("proposer_timeout", "proposer_reads", "proposer_env"),
)


@overload
def optimize(task: TaskLike, *, proposer: Literal["none"], **options: Any) -> Waiting: ...
@overload
def optimize(task: TaskLike, **options: Any) -> Result: ...
def optimize(
    task: TaskLike,
    *,
    out: PathLike | None = None,
    proposer: ProposerLike | None = None,
    progress: bool = True,
    **options: Any,
) -> Result | Waiting:
    """Search for the best harness, test it on the sealed split, and write it to `<out>/best`.

    `options` are those of `momha optimize`. With the proposer `none`, the run is left open for `submit`.
    """
    job = resolve(task, {**options, "proposer": names(proposer)})
    if out is not None:
        check_free(Path(out))
    start = Start.of(job)
    crew, dataset = Crew.of(job.settings, job.proposer_model, job.models[MAIN], proposer), start.dataset
    path = Path(out) if out is not None else start.new_folder()

    async def begin(observer: Observer) -> Result | Waiting:
        for note in dataset.notes:
            observer.say(note)
        async with (
            open_evaluator(
                dataset, job.models, job.settings, MemoryLedger(), [*job.files(), path], start.judge, say=observer.say
            ) as evaluator,
            crew.gateway(evaluator.gateway) as for_agent,
        ):
            dry_run = await Gates(evaluator, dataset.search).check_own(start.baseline.source)
            observer.say(first_request(dry_run))
            observer.say(expected_cost(dry_run, evaluator, dataset, job.settings))
            observer.say(smallest_gain(dataset))
            start.create(path, evaluator, _stored(job.proposer_model))
            with Run.locked(path) as run:
                allow_own(run, job.unapproved)
                evaluator.gateway.budget.ledger = run.ledger()
                return await _carry_on(new_search(run, dataset, evaluator, observer), crew, for_agent)

    fetch_weights(job.models.values())
    with Progress(progress) as observer:
        return run_blocking(begin(observer))


@overload
def resume(run: PathLike, *, proposer: Literal["none"], **options: Any) -> Waiting: ...
@overload
def resume(run: PathLike, **options: Any) -> Result: ...
def resume(
    run: PathLike,
    *,
    base_url: str | None = None,
    headers: dict[str, str] | None = None,
    judge_base_url: str | None = None,
    proposer: ProposerLike | None = None,
    scorer: OwnFunction | None = None,
    tools: list[OwnFunction] | None = None,
    stored_rows: bool = False,
    trust: bool = False,
    progress: bool = True,
    **options: Any,
) -> Result | Waiting:
    """Carry on with a run.

    `options` are those of `momha resume`. `candidates`, `max_tokens` and `max_cost` are new totals for the whole run.
    """
    if unknown := [name for name in options if name not in (*_CHANGEABLE, *FOR_MODEL)]:
        raise InputError(unknown_option(unknown[0], [*_CHANGEABLE, *FOR_MODEL]))
    changes = {name: value for name, value in options.items() if value is not None}
    for_model = {name: changes.pop(name) for name in FOR_MODEL if name in changes}
    changes = with_fixed_paths(changes | ({} if proposer is None else {"proposer": names(proposer)}))
    with Run.locked(Path(run)) as opened, Progress(progress) as observer:
        record = opened.record
        check_unchanged({} if stored_rows else record.fingerprints)
        own_code.supply(opened.history.info, scorer, tools)
        settings = Settings(**dict(record.settings) | changes)
        kept = {name: value for name, value in record.settings if name not in changes}
        reached = reach(opened, trust, kept, judge_base_url, base_url=base_url, headers=headers)
        models = reached.models
        keeps_model = model_user(settings.proposer) == model_user(record.settings.proposer)
        earlier = as_settings(reached.proposer_model) if reached.proposer_model and keeps_model else None
        model = proposer_model(earlier, for_model, models[MAIN])
        crew = Crew.of(settings, model, models[MAIN], proposer)

        async def reopen() -> Result | Waiting:
            async with (
                reopened(opened, reached, settings, observer) as search,
                crew.gateway(search.evaluator.gateway) as for_agent,
            ):
                opened.update(
                    settings=settings,
                    models=store(search.evaluator.gateway.models),
                    proposer_model=_stored(model),
                    judge_model=stored_judge(reached.judge, models[MAIN]),
                )
                allow_own(opened, reached.unapproved)
                if stored_rows:  # The databases as they now are, so that `submit` and `finish` go on too.
                    now = fingerprints(map(Path, of_databases(record.fingerprints, opened.history.info)))
                    opened.update(fingerprints=record.fingerprints | now)
                if changes.keys() & {"max_tokens", "max_cost"}:
                    opened.update(overshoot=(0, 0))
                if settings.candidates > record.settings.candidates or settings.proposer != record.settings.proposer:
                    opened.update(patient_from=len(opened.history.candidates))
                if opened.skills() is None:
                    opened.set_skills(compose(opened.history.info, settings.method, {}))
                return await _carry_on(search, crew, for_agent)

        fetch_weights(models.values())
        return run_blocking(reopen())


def _stored(model: Model | None) -> dict[str, Any] | None:
    return store({_PROPOSER: model})[_PROPOSER] if model else None


def _sizes(dataset: Dataset) -> str:
    firsts = [[row for row in rows if not row.trial] for rows in (dataset.search, dataset.test)]
    search, test = (sum(not row.probe for row in rows) or len(rows) for rows in firsts)
    more = len(firsts[0]) - search, len(firsts[1]) - test
    sizes = f"{len(dataset.train)} train, {search} search and {test} test rows"
    sizes += f", and {more[0]} and {more[1]} for safety" * any(more)
    return sizes + f", {dataset.info.trials} trials each" * (dataset.info.trials > 1)


async def _carry_on(search: Search, crew: Crew, for_agent: Gateway) -> Result | Waiting:
    run, dataset, model = search.run, search.dataset, search.evaluator.gateway.models[MAIN]
    chain = ", ".join(name.partition(":")[0] for name in run.record.settings.proposer)
    about = f"{len(dataset.info.labels)} labels" if dataset.info.labels else dataset.info.kind
    judge = f"; judge {run.record.judge_model['name']}" if run.record.judge_model else ""
    search.observer.say(f"Run {run.path}: {about}; {_sizes(dataset)}; model {model.name}{judge}; proposer {chain}.")
    say_endpoints(search, for_agent)
    with resumable(run):
        stopped = await search_until_done(search, crew.at_work(search, for_agent))
        if not crew.hands_over:
            return await conclude(search, stopped)
        hand_over(run)
    baseline = run.shown().candidates[0]
    return Waiting(run=str(run.path), workspace=str(run.workspace.folder), baseline=baseline, spent=search.spent)
