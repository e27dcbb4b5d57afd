"""`momha.submit` and `momha.finish`: being the proposer yourself."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from momha.api.machinery import conclude, hand_over, reopened, resumable, say_endpoints
from momha.api.reopening import Reached, reach
from momha.base.errors import InputError, RejectedError
from momha.base.storage import PathLike, read_harness
from momha.base.tasking import run_blocking
from momha.history.candidates import Candidate, History, Proposal
from momha.history.fingerprints import check_unchanged, of_databases
from momha.history.result import Result
from momha.history.run import Run
from momha.models.budget import Spend
from momha.models.providers import fetch_weights
from momha.proposers import NONE
from momha.proposers.headers import read_proposal
from momha.queries.comparison import Diff, diff
from momha.queries.detail import Shown, show
from momha.report.progress import Progress
from momha.search.judging import enter, judge
from momha.search.phases import half_done, turn_back_if_early, turn_to_tokens
from momha.search.rescoring import bring_up_to_date
from momha.search.variation import notice_variation


class Submitted(Shown):
    """It holds no more than the run's method shows a proposer. If it was beaten, `scores` are the partial ones."""

    best: str
    spent: Spend
    change: Diff | None = Field(exclude=True, repr=False)

    def in_words(self, with_source: bool = False) -> str:
        standing = "It is the best so far." if self.best == self.id else f"The best is {self.best}."
        details = self.change.in_words(with_source) if self.change else ""
        head = self.model_copy(update={"traces": []}) if details else self
        parts = [Shown.in_words(head, with_source), details, f"{standing} Spent: {self.spent.in_words()}."]
        return "\n\n".join(filter(None, parts))


def submit(
    run: PathLike,
    harness: PathLike,
    *,
    name: str | None = None,
    hypothesis: str | None = None,
    parents: Sequence[str | int] | str | None = None,
    race: bool = True,
    trust: bool = False,
    progress: bool = True,
) -> Submitted:
    """Gate and score one file as the run's next candidate. A rejection is recorded, and raised."""
    path = Path(harness)
    source = read_harness(path)
    with Run.locked(Path(run)) as opened:
        if opened.record.settings.proposer[-1] != NONE:
            command = f"momha resume {shlex.quote(str(opened.path))} --proposer none"
            raise InputError(f"This run takes no submissions. To open it for them: {command}")
        _check_ready(opened)
        proposal = read_proposal(name or path.resolve().name, source, opened.shown())
        proposal.hypothesis = hypothesis or proposal.hypothesis
        if parents is not None:
            named = (
                parents.split(",")
                if isinstance(parents, str)
                else [p for each in parents for p in str(each).split(",")]
            )
            proposal.parents = [opened.shown().find(parent.strip()).id for parent in named]
        with Progress(progress and opened.record.settings.method.feedback != "scalar") as observer:
            candidate, spent = _judge(opened, reach(opened, trust), proposal, race, observer)
        if candidate.status == "rejected":
            raise RejectedError(candidate.gate or "", candidate.reason or "")
        shown = opened.shown()
        change = diff(shown, candidate.parents[0] if candidate.parents else "baseline", candidate.id)
        found = dict(show(shown, candidate.id))
        found["scores"] = found["scores"] or found["partial"]
        return Submitted(**found, best=shown.best(), spent=spent, change=change if change.fixed is not None else None)


def finish(run: PathLike, *, trust: bool = False, progress: bool = True) -> Result:
    """End the search where it stands: test the finalists on the sealed split, and write `<run>/best`."""
    with Run.locked(Path(run)) as opened, Progress(progress) as observer:
        _check_ready(opened)
        reached = reach(opened, trust)

        async def end() -> Result:
            async with reopened(opened, reached, opened.record.settings, observer) as search:
                say_endpoints(search)
                with resumable(opened):
                    await bring_up_to_date(search)
                    return await conclude(search, "it was ended with `finish`")

        fetch_weights(reached.models.values())
        return run_blocking(end())


def _check_ready(run: Run) -> None:
    baseline = run.history.candidates[0]
    if baseline.status == "unfinished" and not baseline.outdated:
        raise InputError(f"The baseline has no score yet. First run: momha resume {shlex.quote(str(run.path))}")
    check_unchanged(of_databases(run.record.fingerprints, run.history.info))


def _judge(run: Run, reached: Reached, proposal: Proposal, race: bool, observer: Progress) -> tuple[Candidate, Spend]:
    history = run.history

    async def score() -> tuple[Candidate, Spend]:
        async with reopened(run, reached, run.record.settings, observer) as search:
            say_endpoints(search)
            with resumable(run):
                await bring_up_to_date(search)
                await notice_variation(search)
                turn_back_if_early(search)
                candidate = _taken_up(history, proposal.source, race) or enter(search, proposal, NONE, confined=False)
                await judge(search, candidate, race)
                if half_done(search):
                    turn_to_tokens(search)
                hand_over(run)
            return candidate, search.spent

    fetch_weights(reached.models.values())
    return run_blocking(score())


def _taken_up(history: History, source: str, race: bool) -> Candidate | None:
    """An unfinished submission is taken up again by the same file, and withdrawn by any other.

    Without racing, so is a beaten one.
    """
    for candidate in history.candidates:
        if candidate.status == "beaten" and not race and history.source(candidate.id) == source:
            candidate.status, candidate.reason, candidate.partial, candidate.estimate = "unfinished", None, None, None
            return candidate
        if candidate.status == "unfinished" and candidate.proposer == NONE:
            if history.source(candidate.id) == source:
                return candidate
            candidate.fingerprint = None  # So that it can be submitted again.
            history.reject(candidate, "withdrawal", "it was unfinished when another file was submitted")
    return None
