"""Ranking harnesses: the joint reward, strict acceptance and the Pareto frontier."""

from collections.abc import Mapping

from pydantic import NonNegativeFloat

from momha.base.options import Options
from momha.evaluation.records import Scores

_DIGITS = 12  # Rewards that differ only by floating-point error are a tie.


class Weights(Options):
    """By default 1,000 tokens an example cost one point of accuracy."""

    safety: NonNegativeFloat = 1.0
    tokens: NonNegativeFloat = 1e-5

    def reward(self, scores: Scores) -> float:
        """Safety that was not measured leaves the sum."""
        return round(scores.accuracy + self.safety * (scores.safety or 0) - self.tokens * scores.tokens, _DIGITS)

    def rank(self, scores: Scores) -> tuple[float, float]:
        """Only a strictly higher rank replaces the best. A tie in reward goes to fewer tokens."""
        return self.reward(scores), -scores.tokens


def frontier(scored: Mapping[str, Scores]) -> list[str]:
    """Those that no other matches or beats on every axis, the cheapest first. Of equals, the earliest."""
    axes = {name: (-s.tokens, round(s.accuracy, _DIGITS), s.safety or 0) for name, s in scored.items()}
    kept: list[str] = []
    for name in sorted(axes, key=axes.__getitem__, reverse=True):
        if not any(all(a >= b for a, b in zip(axes[other], axes[name], strict=True)) for other in kept):
            kept.append(name)
    return kept
