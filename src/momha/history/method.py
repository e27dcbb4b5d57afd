"""A method is data over the one loop."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from momha.base.options import Options

SkillPart = Literal["general", "kind", "safety"]


class Screening(Options):
    """A first look on a few rows. `floor` is how far the reward there may lie below the best's."""

    rows: PositiveInt = 10
    tokens: PositiveInt = 100_000
    calls: PositiveInt = 200
    floor: NonNegativeFloat = 0.2


class Method(Options):
    name: str = "default"
    # Objectives. With `tolerance`, a second phase cuts tokens within that much of the first one's accuracy.
    weights: dict[str, float] = {}
    tolerance: NonNegativeFloat | None = None
    # Proposals.
    parents: Literal["free", "best"] = "free"
    per_round: int = Field(default=2, ge=1, le=100)
    # Gates and acceptance.
    screening: Screening | None = None
    race: bool = True  # Stop a candidate early once it is beaten.
    settle: bool = True  # Settle a near-tie at the top on further rows.
    patience: NonNegativeInt = 10  # End after this many candidates in a row gain nothing; 0 means never.
    acceptance: Literal["reward", "frontier"] = "reward"
    # What a proposer is shown.
    feedback: Literal["scalar", "scores", "summaries", "traces"] = "traces"
    answers: bool = True
    without_skills: list[SkillPart] = []

    @model_validator(mode="after")
    def _has_a_scalar(self) -> Self:
        if self.tolerance is not None and self.feedback == "scalar":
            raise ValueError("two phases have no single reward to give as scalar feedback")
        return self

    @property
    def hides_results(self) -> bool:
        return self.feedback != "traces" or not self.answers
