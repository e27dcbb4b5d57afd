"""Every candidate's source, scores and raw traces, as a folder of plain text."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from momha.base.documents import Documents
from momha.base.errors import InputError
from momha.base.options import explain
from momha.base.storage import read_json, read_jsonl, read_text, write_json, write_jsonl, write_text
from momha.evaluation.objectives import frontier
from momha.evaluation.records import Scores, Trace
from momha.history.rules import Rules
from momha.history.summary import summary
from momha.history.traces import Traces
from momha.tasks.task import Dataset, Row, TaskInfo

# In place of a proposer's name.
USER, IMPORTED = "user", "imported"
SETS_THE_BAR = "sets_the_bar"  # A key of `memo`.
RANKING = "ranking.json"  # Where only the reward is shown, the order cannot be worked out.


class Origin(BaseModel):
    """Where a harness came from, and why. A proposal hands all of this on to its candidate."""

    hypothesis: str = ""
    parents: list[str] = []
    memo: dict[str, Any] = {}  # The proposer's own, kept for its later rounds. Nothing else reads it.
    own_code: bool = False  # It is the user's harness, as the baseline.
    prompt: str | None = None  # The user's prompt, if the baseline was written from one.
    template: dict[str, Any] | None = None  # How that prompt is filled in.
    runs_first: bool = False  # It is scored before the baseline, which then races against it.
    round: int | None = None  # The round of an agent or a program that wrote it.
    file: str | None = None  # Its name among that round's proposals.


class Proposal(Origin):
    """A harness that a proposer hands in."""

    name: str
    source: str


class Candidate(Origin):
    id: str = Field(pattern=r"^[\w-]+$")  # It names a folder.
    proposer: str
    confined: bool = True  # Its proposer had no way to the test split.
    status: Literal["unfinished", "scored", "beaten", "rejected"] = "unfinished"
    fingerprint: str | None = None  # Set once it has passed the free gates.
    gate: str | None = None
    reason: str | None = None
    accepted: bool = False  # When it was scored it became the best, or by a frontier method, joined the frontier.
    misses: list[str] = []  # The user's limits that it does not meet.
    reward: float | None = None
    scores: Scores | None = None
    # Only if it was beaten, and so stopped early: its scores on the rows that it ran, and its likely reward on all.
    partial: Scores | None = None
    estimate: float | None = None
    outdated: Literal["scored", "beaten"] | None = None  # Its status before its scores ceased to hold.

    @property
    def measured(self) -> Scores | None:
        """On the rows that it ran, whether or not those were all."""
        return self.scores or self.partial


def write_rows(path: Path, rows: list[Row]) -> None:
    write_jsonl(path, map(Row.as_json, rows))


def read_rows(path: Path) -> list[Row]:
    rows = [Row(target=row.pop("target", None), **row) for row in read_jsonl(path)]
    if any("/" in row.id for row in rows):  # An id names a file.
        raise InputError(f"{path} is damaged: a row's id is a path.")
    return rows


class History:
    def __init__(self, folder: Path, rules: Rules) -> None:
        self.folder = folder
        self.rules = rules
        try:
            self.info = TaskInfo.model_validate(read_json(folder / "task.json"))
            # The index is written last, so a folder that it lacks is a candidate that never came to be.
            self.candidates = [self._read(entry) for entry in read_jsonl(folder / "index.jsonl")]
        except ValidationError as error:
            raise InputError(f"{folder} is damaged. {explain(error, TaskInfo)}") from None

    @staticmethod
    def create(folder: Path, dataset: Dataset) -> None:
        folder.mkdir()
        write_json(folder / "task.json", dataset.info.model_dump(exclude_defaults=True))
        write_rows(folder / "train.jsonl", dataset.train)
        if dataset.corpus:
            write_jsonl(folder / "corpus.jsonl", dataset.corpus)
        (folder / "index.jsonl").touch()

    def train_rows(self) -> list[Row]:
        return list(self._train_rows)

    @cached_property
    def _train_rows(self) -> list[Row]:
        return read_rows(self.folder / "train.jsonl")

    def corpus(self) -> Documents:
        return Documents.read(self.folder / "corpus.jsonl") if self.info.documents else Documents()

    def search_rows(self) -> list[Row]:
        """None where the method shows no traces, and without answers where it hides those."""
        path = self.folder / "search.jsonl"
        return read_rows(path) if path.exists() else []

    def source(self, candidate_id: str) -> str:
        return read_text(self.folder / candidate_id / "harness.py")

    def traces(self, candidate_id: str) -> Traces:
        return Traces(self.folder / candidate_id / "traces")

    def summary(self, candidate_id: str) -> str:
        path = self.folder / candidate_id / "summary.txt"
        return read_text(path).strip() if path.exists() else ""

    def find(self, wanted: str) -> Candidate:
        """By id, number or name; also `best` and `baseline`. Of several with one name, the latest."""
        if wanted in ("best", "baseline") and self.candidates:
            wanted = next(iter(self.ranking()), wanted) if wanted == "best" else "0"
        numbered = [each for each in self.candidates if wanted == each.id or wanted.zfill(4) == each.id.split("-")[0]]
        if found := numbered or [each for each in self.candidates if wanted == each.id.partition("-")[2]]:
            return found[-1]
        raise InputError(f"This run has no candidate {wanted!r}. `momha list` shows them.")

    def scores(self) -> dict[str, Scores]:
        return {candidate.id: candidate.scores for candidate in self.candidates if candidate.scores}

    def measured(self) -> dict[str, Scores]:
        """With the beaten ones' scores on the rows that they ran."""
        return {candidate.id: candidate.measured for candidate in self.candidates if candidate.measured}

    def in_running_order(self) -> list[Candidate]:
        """As they were entered, except that one which set the bar ran before the baseline."""
        baseline, second = self.candidates[:1], self.candidates[1:2]
        if second and second[0].runs_first:
            return second + baseline + self.candidates[2:]
        return self.candidates

    def ranking(self) -> list[str]:
        """Scored candidates, the best first."""
        if scores := self.scores():
            return self.rules.ranking(scores)
        return read_json(self.folder / RANKING) if (self.folder / RANKING).exists() else []

    def rewards(self) -> dict[str, float]:
        """With the beaten ones' estimates. They are never the best, but something may be built on them."""
        known = ((each.id, each.estimate if each.reward is None else each.reward) for each in self.candidates)
        return {name: reward for name, reward in known if reward is not None}

    def best(self) -> str:
        return self.ranking()[0]

    def frontier(self) -> list[str]:
        return frontier(self.scores())

    def proposed(self) -> int:
        """How many count towards `--candidates`."""
        return sum(candidate.proposer != IMPORTED for candidate in self.candidates[1:])

    def add(self, proposal: Proposal, proposer: str, confined: bool = True) -> Candidate:
        name = re.sub(r"[^a-z0-9]+", "-", proposal.name.lower())[:40].strip("-") or "candidate"
        about = _with_memo_as_fields(proposal.model_dump(include=set(Origin.model_fields)))
        candidate = Candidate(id=f"{len(self.candidates):04}-{name}", proposer=proposer, confined=confined, **about)
        self.set_source(candidate, proposal.source)
        self.candidates.append(candidate)
        self.save(candidate)
        return candidate

    def set_source(self, candidate: Candidate, source: str) -> None:
        (self.folder / candidate.id).mkdir(exist_ok=True)
        write_text(self.folder / candidate.id / "harness.py", source)

    def set_scores(self, candidate: Candidate, scores: Scores, traces: list[Trace]) -> None:
        rules = self.rules
        candidate.status, candidate.scores, candidate.reward = "scored", scores, rules.weights.reward(scores)
        candidate.misses = list(rules.required.shortfalls(scores, self.candidates[0].scores or scores))
        candidate.accepted = candidate.id in (
            self.frontier() if rules.method.acceptance == "frontier" else [self.best()]
        )
        self.set_summary(candidate, traces)
        self.save(candidate)

    def set_beaten(
        self, candidate: Candidate, reason: str, so_far: Scores, estimate: float, traces: list[Trace]
    ) -> None:
        candidate.status, candidate.reason, candidate.partial, candidate.estimate = "beaten", reason, so_far, estimate
        self.set_summary(candidate, traces)
        self.save(candidate)

    def outdate(self, candidates: list[Candidate], races: bool = False) -> None:
        """Make these unfinished again. Those that were beaten, or all with `races`, will be raced anew."""
        measured = [candidate for candidate in candidates if candidate.measured]
        for candidate in measured:
            candidate.outdated = "beaten" if races or candidate.status == "beaten" else "scored"
            candidate.status, candidate.reason, candidate.accepted, candidate.misses = "unfinished", None, False, []
            candidate.scores = candidate.partial = candidate.reward = candidate.estimate = None
        if measured:
            self.save(*measured)

    def set_summary(self, candidate: Candidate, traces: list[Trace]) -> None:
        mark = f"Partial: {candidate.reason}.\n" * (candidate.status == "beaten")
        write_text(self.folder / candidate.id / "summary.txt", f"{mark}{summary(traces)}\n")

    def reject(self, candidate: Candidate, gate: str, reason: str) -> None:
        candidate.status, candidate.gate, candidate.reason = "rejected", gate, reason
        self.save(candidate)

    def save(self, *changed: Candidate) -> None:
        for candidate in changed:
            if candidate.status != "unfinished":
                candidate.outdated = None
            if candidate.scores:
                write_json(self.folder / candidate.id / "scores.json", candidate.scores.model_dump())
            elif candidate.outdated:
                (self.folder / candidate.id / "scores.json").unlink(missing_ok=True)
            write_json(self.folder / candidate.id / "meta.json", candidate.model_dump(exclude={"scores"}))
        if self.scores():
            write_json(self.folder / "frontier.json", self.frontier())
        write_jsonl(self.folder / "index.jsonl", (each.model_dump() for each in self.candidates))

    def _read(self, entry: dict[str, Any]) -> Candidate:
        if "memo" not in entry:  # Format 1 kept it only in the candidate's own folder.
            entry["memo"] = read_json(self.folder / entry["id"] / "meta.json")["memo"]
        return Candidate(**_with_memo_as_fields(entry))


def _with_memo_as_fields(entry: dict[str, Any]) -> dict[str, Any]:
    fields = {"own": "own_code", SETS_THE_BAR: "runs_first"} | {n: n for n in ("prompt", "template", "round", "file")}
    return entry | {field: entry["memo"][key] for key, field in fields.items() if entry["memo"].get(key)}
