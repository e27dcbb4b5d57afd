"""What a finished run concluded."""

from pydantic import BaseModel

from momha.evaluation.records import Scores
from momha.evaluation.statistics import Comparison, Verdict
from momha.models.budget import Spend


class Tested(Scores):
    """A harness's scores on the test split, with those on the search split beside them."""

    id: str
    search: Scores
    versus_baseline: Comparison | None


class Result(BaseModel):
    run: str
    baseline: Tested
    best: Tested
    frontier: list[Tested]
    finalists: list[Tested]  # All that were tested beside the baseline.
    verdict: dict[str, Verdict]
    spent: Spend
    candidates: int
    stopped: str
    test_reused: int
    notes: list[str]
