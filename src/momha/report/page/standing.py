"""Where a run stands, and so whether its page may show test figures."""

from dataclasses import dataclass

from momha.evaluation.records import Scores
from momha.history.candidates import History
from momha.history.result import Result, Tested
from momha.history.run import Run


@dataclass(frozen=True)
class Standing:
    history: History
    result: Result | None  # None unless the finish is the last thing that happened.
    reopened: bool
    scores: dict[str, Scores]  # Of the fully scored, and of the baseline even if it was stopped early.
    baseline: str | None
    best: str | None
    frontier: list[str]
    tested: dict[str, Tested]

    @classmethod
    def of(cls, run: Run) -> "Standing":
        history, result = run.history, run.current_result()
        baseline = history.candidates[0]
        return cls(
            history=history,
            result=result,
            reopened=not result and bool(run.result()),
            scores=({baseline.id: baseline.measured} if baseline.measured else {}) | history.scores(),
            baseline=baseline.id if baseline.measured else None,
            best=result.best.id if result else next(iter(history.ranking()), None),
            frontier=history.frontier(),
            tested={each.id: each for each in (result.baseline, *result.finalists)} if result else {},
        )

    def roles(self, name: str) -> list[str]:
        holds = {"best": name == self.best, "baseline": name == self.baseline, "frontier": name in self.frontier}
        return [role for role in holds if holds[role]]

    def notable(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.best, self.baseline, *self.tested, *self.frontier])))
