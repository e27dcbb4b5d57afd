"""`RUN/rounds`: what each round of an agent or a command was told, did, read and cost."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from momha.base.storage import read_json, write_json, write_text
from momha.models.budget import Spend

Ending = Literal["done", "empty", "crashed", "timed out", "interrupted"]


class Round(BaseModel):
    number: int
    proposer: str
    # Its folder in the run. Rounds that run at once each have their own.
    workspace: str = Field(default="workspace", pattern=r"^workspace(-\d+)?$")
    status: Ending | Literal["running"] = "running"
    cause: str | None = None
    seconds: float = 0
    proposals: list[str] = []
    files_read: int = 0
    spent: Spend | None = None  # None where the program did not say.

    @property
    def purpose(self) -> str:
        """Its name in the ledger."""
        return f"round {self.number}"


class Rounds:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def all(self) -> list[Round]:
        return [Round(**read_json(path)) for path in self._records()]

    def running(self) -> list[Round]:
        """Return the rounds that have not ended. When a run is opened, those were cut short."""
        return [each for each in self.all() if each.status == "running"]

    def new(self, proposer: str, workspace: str = "workspace") -> Round:
        """Record a new round, numbered after the last."""
        last = self._last()
        fresh = Round(number=last.number + 1 if last else 1, proposer=proposer, workspace=workspace)
        self.folder(fresh).mkdir(parents=True, exist_ok=True)
        self.save(fresh)
        return fresh

    def unfinished(self) -> Round | None:
        last = self._last()
        return last if last and last.status == "running" else None

    def begin(self, proposer: str) -> Round:
        """A round of this proposer that was cut short is taken up again, so that what it paid for is used."""
        if cut_short := self.unfinished():
            if cut_short.proposer == proposer:
                return cut_short.model_copy(update={"cause": None})
            self.save(cut_short.model_copy(update={"status": "interrupted"}))
        return self.new(proposer)

    def folder(self, round: Round) -> Path:
        return self._folder / f"{round.number:04}-{round.proposer}"

    def transcript(self, round: Round) -> Path:
        return self.folder(round) / "transcript.jsonl"

    def set_files_read(self, round: Round, files: list[str]) -> None:
        round.files_read = len(files)
        write_text(self.folder(round) / "files_read.txt", "".join(f"{name}\n" for name in files))

    def save(self, round: Round) -> None:
        write_json(self.folder(round) / "round.json", round.model_dump())

    def _last(self) -> Round | None:
        return next((Round(**read_json(path)) for path in self._records()[-1:]), None)

    def _records(self) -> list[Path]:
        return sorted(self._folder.glob("*/round.json"), key=lambda path: int(path.parent.name.partition("-")[0]))
