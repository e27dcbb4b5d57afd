"""One round in the workspace, alike for the built-in agent and for any outside program."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

from momha.base.errors import BudgetError
from momha.base.storage import read_text, write_text
from momha.history.candidates import History, Proposal
from momha.history.rounds import Round
from momha.history.run import Run
from momha.history.workspace import PROMPT, PROPOSALS, read_proposals
from momha.models.gateway import Gateway
from momha.proposers.brief import Brief
from momha.proposers.headers import read_proposal

_OUT_OF_TIME = "The time budget is used up."


class RoundError(Exception):
    """A round that left no candidate. It is recorded, and the search goes on."""

    def __init__(self, round: Round) -> None:
        super().__init__(
            f"round {round.number} {'was empty' if round.status == 'empty' else round.status}: {round.cause}"
        )
        self.round = round


@dataclass(frozen=True)
class Desk:
    """What the search lends to a worker. `check` raises RejectedError as the free gates would."""

    run: Run
    gateway: Gateway  # Its main model is the agent's. Its budget is the run's.
    check: Callable[[Proposal], Awaitable[None]]


@dataclass
class Turn:
    """One round, as a worker sees it. The worker reports in `round` and `files_read`."""

    desk: Desk
    round: Round
    history: History
    brief: Brief
    taken_up_again: bool
    files_read: list[str] = field(default_factory=list)

    @property
    def folder(self) -> Path:
        return self.desk.run.rounds.folder(self.round)

    @property
    def transcript(self) -> Path:
        return self.desk.run.rounds.transcript(self.round)


class Worker(ABC):
    name: str

    async def check_affordable(self, desk: Desk) -> None:  # noqa: B027
        """Raise BudgetError rather than begin a round."""

    @abstractmethod
    async def work(self, turn: Turn) -> None:
        """Leave harness files in the workspace's `proposals/`. It may be cancelled at any time."""


class InWorkspace:
    """A worker as a proposer."""

    def __init__(self, worker: Worker, desk: Desk) -> None:
        self.name = worker.name
        self._worker, self._desk = worker, desk

    async def propose(self, history: History) -> list[Proposal]:
        if time.monotonic() >= self._desk.gateway.budget.ceiling.deadline:
            raise BudgetError(_OUT_OF_TIME)
        await self._worker.check_affordable(self._desk)
        run, turn = self._desk.run, self._begin(history)
        round, began = turn.round, time.monotonic()
        allowed, left = run.record.settings.proposer_timeout, self._desk.gateway.budget.ceiling.deadline - began
        try:
            try:
                async with asyncio.timeout(min(allowed, left)):
                    await self._worker.work(turn)
            except TimeoutError:
                if left < allowed:
                    raise BudgetError(_OUT_OF_TIME) from None
                round.status, round.cause = "timed out", f"it was stopped after {allowed:g} s (--proposer-timeout)"
        except BudgetError as error:
            round.status, round.cause = "interrupted", str(error)
            if not run.workspace.proposals():
                raise
        finally:
            round.seconds += time.monotonic() - began
            round.spent = self._desk.gateway.budget.ledger.by_purpose.get(round.purpose)
            run.rounds.set_files_read(round, turn.files_read)
            run.rounds.save(round.model_copy(update={"status": "running"}))
        close_round(run, round)
        if not round.proposals:
            raise RoundError(round)
        return proposals_of(run, round)

    def _begin(self, history: History) -> Turn:
        run = self._desk.run
        round = run.rounds.begin(self.name)
        folder = run.rounds.folder(round)
        again = (folder / PROMPT).exists()
        if not again:
            write_text(folder / "notes-before.md", run.workspace.notes())
            run.workspace.move_proposals(folder / "left-over")
        room = run.record.settings.candidates - history.proposed()
        wanted = min(history.rules.method.per_round, room)
        brief = Brief(history, run.skills() or {}, read_text(folder / "notes-before.md"), round.number, wanted)
        run.workspace.prepare(prompt := brief.for_programs())
        write_text(folder / PROMPT, prompt)
        return Turn(self._desk, round, history, brief, again)


def close_round(run: Run, round: Round) -> None:
    """Files that were written before a crash or a time-out are paid for, so they count."""
    kept = run.rounds.folder(round) / PROPOSALS
    run.workspace.move_proposals(kept)
    sources, problems = read_proposals(kept)
    if round.status == "running":
        round.status = "done" if sources else "empty"
    causes = [*filter(None, [round.cause]), *problems]
    round.cause = "; ".join(causes) or (None if sources else "it left no .py file in proposals/")
    round.proposals = list(sources)
    run.rounds.save(round)


def proposals_of(run: Run, round: Round) -> list[Proposal]:
    sources, _ = read_proposals(run.rounds.folder(round) / PROPOSALS)
    shown = run.shown()
    return [
        read_proposal(name, source, shown).model_copy(update={"memo": {"round": round.number, "file": name}})
        for name, source in sources.items()
    ]
