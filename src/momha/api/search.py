"""`optimize`, `resume`, `submit` and `finish`: each opens a study, and takes it one part of its way."""

import shlex
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager
from pathlib import Path
from typing import Literal, TypeVar, Unpack, overload

from pydantic import Field

from momha.api.runs import create_study, reopen_study, resume_study
from momha.base.concurrency import run_blocking
from momha.base.files import PathLike
from momha.base.keywords import takes_options
from momha.config import Config, TaskLike
from momha.deploy.bundle import write_bundles
from momha.errors import BudgetError, InputError, RejectedError, StoppedError
from momha.evaluation.harness_source import name_of, source_of
from momha.models.budget import Spend
from momha.models.config import MAIN
from momha.options import (
    NONE,
    FinishOptions,
    HarnessLike,
    OptimizeBase,
    OptimizeOptions,
    ResumeBase,
    ResumeOptions,
    SubmitOptions,
)
from momha.proposers.headers import read_proposal
from momha.proposers.prompt import Prompt
from momha.report.page import kept_current
from momha.report.progress import Progress
from momha.search.preview import split_sizes
from momha.search.study import Study
from momha.storage.fingerprints import check_unchanged
from momha.storage.history import History
from momha.storage.queries import Diff, Shown, diff, show
from momha.storage.results import Result, Waiting
from momha.storage.run import Run

T = TypeVar("T")


@overload
def optimize(task: TaskLike, *, proposer: Literal["none"], **options: Unpack[OptimizeBase]) -> Waiting: ...  # type: ignore[overload-overlap]
@overload
def optimize(task: TaskLike, **options: Unpack[OptimizeOptions]) -> Result: ...
@takes_options
def optimize(task: TaskLike, **options: Unpack[OptimizeOptions]) -> Result | Waiting:
    """Search for the best harness, test it on the sealed split, and write it to `<out>/best`.

    With the proposer `none`, the run is left open for `submit`.
    """
    config, out = Config.of(task, options), options.get("out")
    with Progress(bool(options.get("progress", True))) as observer:
        return _use(create_study(config, None if out is None else Path(out), observer), _search)


@overload
def resume(run: PathLike, *, proposer: Literal["none"], **options: Unpack[ResumeBase]) -> Waiting: ...  # type: ignore[overload-overlap]
@overload
def resume(run: PathLike, **options: Unpack[ResumeOptions]) -> Result: ...
@takes_options
def resume(run: PathLike, **options: Unpack[ResumeOptions]) -> Result | Waiting:
    """Carry on with a run. `candidates`, `max_tokens` and `max_cost` are new totals for the whole run."""
    with Run.locked(Path(run)) as opened, Progress(bool(options.get("progress", True))) as observer:
        return _use(resume_study(opened, options, observer), _search)


class Submitted(Shown):
    """A submitted candidate, with no more than the run's method shows. If it was beaten, `scores` are partial."""

    best: str
    spent: Spend
    change: Diff | None = Field(exclude=True, repr=False)

    def in_words(self, with_source: bool = False) -> str:
        """Return its scores, what it fixed and broke, and where it stands."""
        standing = "It is the best so far." if self.best == self.id else f"The best is {self.best}."
        details = self.change.in_words(with_source) if self.change else ""
        head = self.model_copy(update={"traces": []}) if details else self
        parts = [Shown.in_words(head, with_source), details, f"{standing} Spent: {self.spent.in_words()}."]
        return "\n\n".join(filter(None, parts))


@takes_options
def submit(run: PathLike, harness: HarnessLike, **options: Unpack[SubmitOptions]) -> Submitted:
    """Gate and score a harness as the run's next candidate. A rejection is recorded, and raised."""
    with Run.locked(Path(run)) as opened:
        source, settings = source_of(harness, opened.history.info.inputs), opened.record.settings
        if settings.proposer[-1] != NONE:
            command = f"momha resume {shlex.quote(str(opened.path))} --proposer none"
            raise InputError(f"This run takes no submissions. To open it for them: {command}")
        _check_ready(opened)
        proposal = read_proposal(options.get("name") or name_of(harness), source, opened.shown())
        proposal.hypothesis = options.get("hypothesis") or proposal.hypothesis
        if (parents := options.get("parents")) is not None:
            proposal.parents = _ids_of(parents, opened.shown())

        async def tell(study: Study) -> Submitted:
            _say_endpoints(study)
            candidate = await study.submit(proposal, bool(options.get("race", True)))
            _hand_over(opened)
            if candidate.status == "rejected":
                raise RejectedError(candidate.gate or "", candidate.reason or "")
            return _submitted(candidate.id, opened.shown(), study.budget.whole.spent)

        with Progress(bool(options.get("progress", True)) and settings.method.feedback != "scalar") as observer:
            return _use(reopen_study(opened, bool(options.get("trust")), observer), tell)


@takes_options
def finish(run: PathLike, **options: Unpack[FinishOptions]) -> Result:
    """End the search where it stands: test the finalists on the sealed split, and write `<run>/best`."""

    async def end(study: Study) -> Result:
        _say_endpoints(study)
        await study.refresh()
        return await _finish(study, "it was ended with `finish`")

    with Run.locked(Path(run)) as opened, Progress(bool(options.get("progress", True))) as observer:
        _check_ready(opened)
        return _use(reopen_study(opened, bool(options.get("trust")), observer), end)


def _use(opening: AbstractAsyncContextManager[Study], work: Callable[[Study], Awaitable[T]]) -> T:
    """Open a study, and do some work on it while its report is kept current."""

    async def use() -> T:
        async with opening as study:
            with _resumable(study.run), kept_current(study.run):
                return await work(study)

    return run_blocking(use())


async def _search(study: Study) -> Result | Waiting:
    """Search, and then finish, unless the chain of proposers ends by handing over to the user."""
    _say_run(study)
    _say_endpoints(study)
    run, stopped = study.run, await study.search()
    if run.record.settings.proposer[-1] != NONE:
        return await _finish(study, stopped)
    _hand_over(run)
    baseline, spent = run.shown().candidates[0], study.budget.whole.spent
    return Waiting(run=str(run.path), workspace=str(run.workspace.folder), baseline=baseline, spent=spent)


async def _finish(study: Study, stopped: str) -> Result:
    """Finish a study, and store its result and its best harness."""
    result = await study.finish(stopped)
    write_bundles(study.run, result.best, study.run.best_folder)
    study.run.set_result(result)
    return result


def _hand_over(run: Run) -> None:
    """Make the workspace ready for someone who submits candidates."""
    run.workspace.prepare(Prompt(run.shown(), run.skills()).for_people())


@contextmanager
def _resumable(run: Run) -> Iterator[None]:
    """Add to a stop the command that carries on."""
    folder = shlex.quote(str(run.path))
    try:
        yield
    except BudgetError as error:
        raise BudgetError(f"{error} Nothing is lost; give a larger budget to: momha resume {folder}") from None
    except (StoppedError, OSError) as error:
        advice = f"Nothing is lost. To carry on: momha resume {folder}"
        if len(run.history.ranking()) > 1:
            advice += f"\nTo test what there is and end: momha finish {folder}"
        raise StoppedError(f"{error}\n{advice}") from error


def _say_run(study: Study) -> None:
    """Print the run's folder, task, rows, models and proposers."""
    record, info = study.run.record, study.dataset.info
    parts = [f"{len(info.labels)} labels" if info.labels else info.kind, split_sizes(study.dataset)]
    parts.append(f"model {study.evaluator.gateway.models[MAIN].name}")
    if record.judge_model:
        parts.append(f"judge {record.judge_model['name']}")
    chain = [proposer.name for proposer in study.proposers]
    if record.settings.proposer[-1] == NONE:
        chain.append(NONE)
    study.observer.say(f"Run {study.run.path}: {'; '.join(parts)}; proposer {', '.join(chain)}.")


def _say_endpoints(study: Study) -> None:
    """Print each hosted model with the server that gets its requests."""
    gateways = filter(None, [study.evaluator.gateway, study.evaluator.judge.gateway, study.proposer_gateway])
    hosted = dict.fromkeys(model.where for gateway in gateways for model in gateway.models.values() if model.base_url)
    if hosted:
        study.observer.say(f"Requests go to {', '.join(hosted)}.")


def _check_ready(run: Run) -> None:
    """Raise an InputError unless the baseline has been scored, on databases that are still the same."""
    baseline = run.history.candidates[0]
    if baseline.status == "unfinished" and not baseline.outdated:
        raise InputError(f"The baseline has no score yet. First run: momha resume {shlex.quote(str(run.path))}")
    check_unchanged(run.record.fingerprints, run.history.info, only_resources=True)


def _ids_of(parents: Sequence[str | int] | str, shown: History) -> list[str]:
    """Return the ids of candidates that are given by id, number or name, in a list or between commas."""
    given = [parents] if isinstance(parents, str) else parents
    return [shown.find(name.strip()).id for each in given for name in str(each).split(",")]


def _submitted(candidate_id: str, shown: History, spent: Spend) -> Submitted:
    """Return a scored submission, beside what changed from its first parent or the baseline."""
    found = dict(show(shown, candidate_id))
    found["scores"] = found["scores"] or found["partial"]
    change = diff(shown, next(iter(shown.find(candidate_id).parents), "baseline"), candidate_id)
    return Submitted(**found, best=shown.best(), spent=spent, change=change if change.fixed is not None else None)
