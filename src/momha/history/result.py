"""What a finished run concluded, and where an open one stands."""

from pydantic import BaseModel

from momha.evaluation.records import Scores
from momha.evaluation.statistics import Comparison, Verdict
from momha.history.candidates import Candidate
from momha.history.rounds import Round
from momha.models.budget import Spend
from momha.tasks.files.source import listed
from momha.tasks.task import TaskInfo


class Columns(BaseModel):
    """What a harness was given of one data set, and what it was scored against."""

    dataset: str
    inputs: list[str]
    target: str  # Several are joined by commas. Empty if a judge or a scorer needs none.

    @staticmethod
    def of(info: TaskInfo) -> list["Columns"]:
        return [Columns(dataset=part.name, inputs=part.inputs, target=part.target) for part in info.each_part()]

    def in_words(self) -> str:
        answer = f"{self.target!r:.200}" if self.target else "none"
        return f"Columns of {self.dataset}: input {listed(self.inputs)}; answer {answer}."


class Tested(Scores):
    """A harness's scores on the test split, with those on the search split beside them."""

    id: str
    search: Scores
    versus_baseline: Comparison | None
    with_twins: float | None = None  # Its accuracy with the test rows that have a near twin in another split.


class Result(BaseModel):
    run: str
    columns: list[Columns]
    baseline: Tested
    best: Tested
    frontier: list[Tested]
    finalists: list[Tested]  # All that were tested beside the baseline.
    verdict: dict[str, Verdict]
    spent: Spend
    candidates: int
    stopped: str
    test_reused: int
    notes: list[str] = []
    method: str
    spent_by_role: dict[str, Spend]
    rounds: list[Round]
    confined: bool  # No proposer had a way to the test split.
    meets_limits: bool
    judge: str | None = None
    beaten: int = 0  # Of the `candidates`, those that were stopped early.
    model_varies: bool = False  # It answers one request differently at temperature 0.

    @property
    def worse_on(self) -> list[str]:
        """Those of accuracy and safety on which the best tested worse than the baseline."""
        return [axis for axis in ("accuracy", "safety") if self.verdict.get(axis) == "worse"]


class Waiting(BaseModel):
    """A run that is open for `submit`."""

    run: str
    workspace: str
    baseline: Candidate
    spent: Spend
