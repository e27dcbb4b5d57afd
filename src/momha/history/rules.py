"""`history/rules.json`: what a run's candidates are run with and judged by."""

from collections.abc import Mapping

from pydantic import BaseModel

from momha.evaluation.objectives import Requirements, Weights, by_reward, by_tokens
from momha.evaluation.records import Scores
from momha.history.method import Method
from momha.sandbox.limits import Limits


class Rules(BaseModel):
    method: Method
    weights: Weights
    required: Requirements
    limits: Limits
    models: dict[str, str]  # The names that a harness may use, and the model behind each.
    least_accuracy: float | None  # Set when a two-phase search turns to tokens.
    settled: str | None = None  # The winner of a near-tie, once the search has ended.

    def ranking(self, scored: Mapping[str, Scores]) -> list[str]:
        """The best first. Of equals, the earlier stays ahead."""
        ranked = by_reward(scored, self.weights, self.required)
        if self.least_accuracy is None or not scored:
            return sorted(ranked, key=lambda name: name != self.settled)
        baseline = next(iter(scored.values()))
        allowed = {name: scores for name, scores in scored.items() if not self.required.shortfalls(scores, baseline)}
        return list(dict.fromkeys([*by_tokens(allowed, self.least_accuracy), *ranked]))
