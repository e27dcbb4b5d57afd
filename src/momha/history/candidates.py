"""`RUN/history`: every candidate's source, scores and raw traces. It is all that a proposer may read."""

import re
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from momha.base.errors import InputError
from momha.base.storage import read_json, read_jsonl, read_text, write_json, write_jsonl, write_text
from momha.evaluation.objectives import Weights, frontier
from momha.evaluation.records import Scores, Trace
from momha.sandbox.outcome import Outcome
from momha.tasks.task import Dataset, Row, TaskInfo

_LEARNING = "learn.json"


class Proposal(BaseModel):
    """`memo` is the proposer's own, kept for its later rounds."""

    name: str
    source: str
    hypothesis: str = ""
    parents: list[str] = []
    memo: dict[str, Any] = {}


class Candidate(BaseModel):
    id: str
    proposer: str
    hypothesis: str
    parents: list[str]
    memo: dict[str, Any]
    status: Literal["unfinished", "scored", "rejected"] = "unfinished"
    fingerprint: str | None = None  # Set once it has passed the gates.
    gate: str | None = None
    reason: str | None = None
    accepted: bool = False  # It was the best so far when it was scored.
    reward: float | None = None
    scores: Scores | None = None


def write_rows(path: Path, rows: list[Row]) -> None:
    write_jsonl(path, map(vars, rows))


def read_rows(path: Path) -> list[Row]:
    return [Row(**row) for row in read_jsonl(path)]


class Traces:
    """One evaluation's traces: a file for each example, and one for `learn`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def add(self, trace: Trace) -> None:
        self._write(f"{trace.row}.json", trace)

    def set_learning(self, learning: Outcome) -> None:
        self._write(_LEARNING, learning)

    def learning(self) -> Outcome:
        return Outcome.model_validate(read_json(self.folder / _LEARNING))

    def count(self) -> int:
        return len(self._files())

    def by_row(self) -> dict[str, Trace]:
        return {path.stem: Trace.model_validate(read_json(path)) for path in self._files()}

    def _files(self) -> list[Path]:
        return sorted(path for path in self.folder.glob("*.json") if path.name != _LEARNING)

    def _write(self, name: str, outcome: Outcome) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        write_text(self.folder / name, outcome.model_dump_json(indent=1, exclude_defaults=True) + "\n")


class History:
    def __init__(self, folder: Path, weights: Weights) -> None:
        self.folder = folder
        self.weights = weights
        self.info = TaskInfo.model_validate(read_json(folder / "task.json"))
        # meta.json is written last, so a folder without one is a candidate that never came to be.
        metas = sorted(folder.glob("*/meta.json"), key=lambda path: int(path.parent.name.partition("-")[0]))
        self.candidates = [_read_candidate(path) for path in metas]

    @staticmethod
    def create(folder: Path, dataset: Dataset) -> None:
        folder.mkdir()
        write_json(folder / "task.json", dataset.info.model_dump())
        write_rows(folder / "train.jsonl", dataset.train)
        write_rows(folder / "search.jsonl", dataset.search)

    def train_rows(self) -> list[Row]:
        return read_rows(self.folder / "train.jsonl")

    def search_rows(self) -> list[Row]:
        return read_rows(self.folder / "search.jsonl")

    def source(self, candidate_id: str) -> str:
        return read_text(self.folder / candidate_id / "harness.py")

    def traces(self, candidate_id: str) -> Traces:
        return Traces(self.folder / candidate_id / "traces")

    def find(self, wanted: str) -> Candidate:
        """By id, number or name; also `best` and `baseline`."""
        if wanted == "best" and self.scores():
            wanted = self.best()
        for number, candidate in enumerate(self.candidates):
            if wanted in (candidate.id, candidate.id.partition("-")[2]) or wanted.zfill(4) == f"{number:04}":
                return candidate
        raise InputError(f"This run has no candidate {wanted!r}. `momha list` shows them.")

    def scores(self) -> dict[str, Scores]:
        return {candidate.id: candidate.scores for candidate in self.candidates if candidate.scores}

    def ranking(self) -> list[str]:
        """Scored candidates, the best first. Of equals, the earlier stays ahead."""
        scores = self.scores()
        return sorted(scores, key=lambda name: self.weights.rank(scores[name]), reverse=True)

    def best(self) -> str:
        return self.ranking()[0]

    def frontier(self) -> list[str]:
        return frontier(self.scores())

    def add(self, proposal: Proposal, proposer: str) -> Candidate:
        name = re.sub(r"[^a-z0-9]+", "-", proposal.name.lower())[:40].strip("-") or "candidate"
        about = proposal.model_dump(include={"hypothesis", "parents", "memo"})
        candidate = Candidate(id=f"{len(self.candidates):04}-{name}", proposer=proposer, **about)
        (self.folder / candidate.id).mkdir(exist_ok=True)
        write_text(self.folder / candidate.id / "harness.py", proposal.source)
        self.candidates.append(candidate)
        self.save(candidate)
        return candidate

    def set_scores(self, candidate: Candidate, scores: Scores) -> None:
        candidate.status, candidate.scores, candidate.reward = "scored", scores, self.weights.reward(scores)
        candidate.accepted = self.best() == candidate.id
        write_json(self.folder / candidate.id / "scores.json", scores.model_dump())
        self.save(candidate)

    def reject(self, candidate: Candidate, gate: str, reason: str) -> None:
        candidate.status, candidate.gate, candidate.reason = "rejected", gate, reason
        self.save(candidate)

    def save(self, candidate: Candidate) -> None:
        write_json(self.folder / candidate.id / "meta.json", candidate.model_dump(exclude={"scores"}))
        write_jsonl(self.folder / "index.jsonl", (each.model_dump(exclude={"memo"}) for each in self.candidates))
        write_json(self.folder / "frontier.json", self.frontier())


def _read_candidate(meta_path: Path) -> Candidate:
    meta = read_json(meta_path)
    scores = read_json(meta_path.with_name("scores.json")) if meta["status"] == "scored" else None
    return Candidate(**meta, scores=scores)
