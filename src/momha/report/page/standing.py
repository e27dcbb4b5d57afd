"""Where a run stands, and so whether its page may show test figures."""

from dataclasses import dataclass
from pathlib import Path

from momha.evaluation.records import Scores
from momha.history.candidates import History
from momha.history.folder import SEALED
from momha.history.result import Result, Tested
from momha.history.run import Run


def reopened_mark(run: Run) -> Path:
    """It exists from when a finished run is taken up again until its next finish."""
    return run.path / SEALED / "reopened"


@dataclass(frozen=True)
class Standing:
    history: History
    result: Result | None  # None unless the finish is the last thing that happened.
    reopened: bool
    scores: dict[str, Scores]
    baseline: str | None
    best: str | None
    frontier: list[str]
    tested: dict[str, Tested]

    @classmethod
    def of(cls, run: Run) -> "Standing":
        history, latest = run.history, run.result()
        scores = history.scores()
        beaten = sum(each.status == "beaten" for each in history.candidates)
        current = latest and (latest.candidates, latest.beaten) == (len(scores) + beaten, beaten)
        result = latest if current and not reopened_mark(run).exists() else None
        return cls(
            history=history,
            result=result,
            reopened=latest is not result,
            scores=scores,
            baseline=next(iter(scores), None),
            best=result.best.id if result else next(iter(history.ranking()), None),
            frontier=history.frontier(),
            tested={each.id: each for each in (result.baseline, *result.finalists)} if result else {},
        )

    def roles(self, name: str) -> list[str]:
        holds = {"best": name == self.best, "baseline": name == self.baseline, "frontier": name in self.frontier}
        return [role for role in holds if holds[role]]

    def notable(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.best, self.baseline, *self.tested, *self.frontier])))
