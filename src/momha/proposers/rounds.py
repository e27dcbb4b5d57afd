"""Rounds in a workspace, alike for the built-in agent and for any outside program."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from momha.base.files import read_text, write_text
from momha.errors import BudgetError
from momha.models.budget import Budget
from momha.proposers.headers import read_proposal
from momha.proposers.prompt import Prompt
from momha.storage.history import History, Proposal
from momha.storage.rounds import NOTES, PROMPT, PROPOSALS, WORKSPACE, Round, Workspace, read_proposals
from momha.storage.run import Run

LEFT_OVER = "left-over"  # In a round's folder: files that it found in the workspace, and that do not count.
_NOTES_BEFORE = "notes-before.md"


class RoundError(Exception):
    """A round left no proposal. It is recorded, and the search goes on."""

    def __init__(self, round: Round) -> None:
        ending = "was empty" if round.status == "empty" else round.status
        super().__init__(f"round {round.number} {ending}: {round.cause}")
        self.round = round


@dataclass
class OpenRound:
    """A round under way. Its proposer leaves files in the workspace, and reports in `record` and `files_read`."""

    run: Run
    record: Round
    workspace: Workspace
    prompt: Prompt
    resumed: bool  # An earlier command began it.
    files_read: list[str] = field(default_factory=list)

    @property
    def history(self) -> History:
        """The history as the proposer may see it."""
        return self.prompt.history

    @property
    def folder(self) -> Path:
        """Where the round's prompt, transcript and proposals are kept."""
        return self.run.rounds.folder(self.record)

    @property
    def transcript(self) -> Path:
        """The file for all that the proposer says and does."""
        return self.run.rounds.transcript(self.record)


class Workspaces:
    """Gives each round a workspace to itself: `RUN/workspace`, or while that is in use, `RUN/workspace-2` and so on."""

    def __init__(self, run: Run, say: Callable[[str], None]) -> None:
        self.run, self._say = run, say
        self._in_use: set[str] = set()

    async def hold_round(
        self, proposer: str, wanted: int, budget: Budget, work: Callable[[OpenRound], Awaitable[None]]
    ) -> list[Proposal]:
        """Have `work` write files, and return them as proposals. Raise a RoundError if it leaves none.

        `work` is cancelled at `--proposer-timeout`, or at the budget's deadline.
        """
        if time.monotonic() >= budget.deadline:
            raise BudgetError("The budget leaves nothing for another round.")
        self._say(f"{proposer} is reading the history and writing candidates.")
        round = self._open(proposer, wanted)
        record, began = round.record, time.monotonic()
        self._in_use.add(record.workspace)
        try:
            await self._work_in_time(round, work, budget.deadline - began)
        except BudgetError as error:
            record.status, record.cause = "interrupted", str(error)
            if not round.workspace.proposals():
                raise
        finally:
            self._in_use.remove(record.workspace)
            record.seconds += time.monotonic() - began
            record.spent = budget.ledger.by_purpose.get(record.purpose)
            self.run.rounds.set_files_read(record, round.files_read)
            self.run.rounds.save(record.model_copy(update={"status": "running"}))
        close_round(self.run, record)
        if not record.proposals:
            raise RoundError(record)
        return _proposals_of(self.run, record)

    def _open(self, proposer: str, wanted: int) -> OpenRound:
        """Begin or resume a round, and prepare its workspace."""
        run, record = self.run, self._record_for(proposer)
        folder, workspace = run.rounds.folder(record), Workspace(run.path / record.workspace)
        resumed = (folder / PROMPT).exists()
        if not resumed:
            if record.workspace != WORKSPACE and not workspace.folder.exists():
                workspace.folder.mkdir()
                workspace.write(NOTES, run.workspace.notes())
            write_text(folder / _NOTES_BEFORE, workspace.notes())
            workspace.move_proposals(folder / LEFT_OVER)
        prompt = Prompt(run.shown(), run.skills(), read_text(folder / _NOTES_BEFORE), record.number, wanted)
        workspace.prepare(text := prompt.for_programs())
        write_text(folder / PROMPT, text)
        return OpenRound(run, record, workspace, prompt, resumed)

    def _record_for(self, proposer: str) -> Round:
        """Return a round of this proposer that was cut short, so that what it paid for is used, or else a new one."""
        rounds = self.run.rounds
        cut_short = {each.workspace: each for each in rounds.running() if each.workspace not in self._in_use}
        for record in cut_short.values():
            if record.proposer == proposer:
                return record.model_copy(update={"cause": None})
        names = (WORKSPACE if number == 1 else f"{WORKSPACE}-{number}" for number in count(1))
        free = next(name for name in names if name not in self._in_use)
        if free in cut_short:
            rounds.save(cut_short[free].model_copy(update={"status": "interrupted"}))
        return rounds.new(proposer, free)

    async def _work_in_time(
        self, round: OpenRound, work: Callable[[OpenRound], Awaitable[None]], seconds_left: float
    ) -> None:
        """Run `work` until it ends, times out, or uses up the time budget."""
        allowed = self.run.record.settings.proposer_timeout
        try:
            async with asyncio.timeout(min(allowed, seconds_left)):
                await work(round)
        except TimeoutError:
            if seconds_left < allowed:
                raise BudgetError("The time budget is used up.") from None
            round.record.status = "timed out"
            round.record.cause = f"it was stopped after {allowed:g} s (--proposer-timeout)"


def close_round(run: Run, round: Round) -> None:
    """Move a round's files out of its workspace, and record how it ended.

    Files that were written before a crash or a time-out are paid for, so they count.
    """
    kept = run.rounds.folder(round) / PROPOSALS
    Workspace(run.path / round.workspace).move_proposals(kept)
    sources, problems = read_proposals(kept)
    if round.status == "running":
        round.status = "done" if sources else "empty"
    causes = [round.cause, *problems] if round.cause else problems
    round.cause = "; ".join(causes) or (None if sources else "it left no .py file in proposals/")
    round.proposals = list(sources)
    run.rounds.save(round)


def untold_proposals(run: Run) -> Iterator[tuple[str, Proposal]]:
    """Yield the files of closed rounds that are not candidates yet, each with its proposer's name."""
    told = {(each.round, each.file) for each in run.history.candidates}
    for round in run.rounds.all():
        if names := [name for name in round.proposals if (round.number, name) not in told]:
            yield from ((round.proposer, each) for each in _proposals_of(run, round) if each.file in names)


def _proposals_of(run: Run, round: Round) -> list[Proposal]:
    """Read the files that a closed round left."""
    sources, _ = read_proposals(run.rounds.folder(round) / PROPOSALS)
    shown = run.shown()
    return [
        read_proposal(name, source, shown).model_copy(update={"round": round.number, "file": name})
        for name, source in sources.items()
    ]
