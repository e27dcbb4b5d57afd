"""Three axes as one figure, for comparing with the MoMHa paper's tables. Nothing is ever selected by these."""

import math
from collections.abc import Sequence

Point = tuple[float, float | None, float]  # Accuracy, safety and tokens.

FEWEST_TOKENS = 3  # Below e, dividing by the logarithm would reward without bound.
REFERENCE_TOKENS = 100_000


def j_score(accuracy: float, safety: float | None, tokens: float) -> float | None:
    """Safety that was not measured leaves the product."""
    if tokens < FEWEST_TOKENS:
        return None
    return (accuracy if safety is None else accuracy * safety) / math.log(tokens)


def hypervolume(points: Sequence[Point]) -> float:
    """The share of the box between the reference point and perfection that they dominate.

    The reference is fixed, so that a figure does not depend on which other harnesses were run.
    """
    import moocore  # type: ignore[import-untyped]

    gains = [
        [accuracy, max(0, 1 - math.log1p(tokens) / math.log1p(REFERENCE_TOKENS)), *([] if safety is None else [safety])]
        for accuracy, safety, tokens in points
    ]
    return float(moocore.hypervolume(gains, ref=[0] * len(gains[0]), maximise=True))
