"""What the user asks to have written."""

from typing import Annotated, Self

from pydantic import Field, PositiveFloat, PositiveInt, StringConstraints, model_validator

from momha.base.options import Options
from momha.kit.labels import normalise

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Order(Options):
    description: _Text
    count: PositiveInt
    labels: list[_Text] | None = None
    max_tokens: PositiveInt | None = None
    max_cost: PositiveFloat | None = None
    concurrency: int = Field(default=16, ge=1, le=1024)
    seed: int = Field(default=0, ge=0, lt=2**32)

    @model_validator(mode="after")
    def _can_be_balanced(self) -> Self:
        if self.labels is None:
            return self
        if len(self.labels) < 2:
            raise ValueError("give at least two labels, each on its own, or none")
        if len(set(map(normalise, self.labels))) < len(self.labels):
            raise ValueError("two labels are the same, but for case or spacing")
        if self.count < len(self.labels):
            raise ValueError(f"count must be at least the number of labels, {len(self.labels)}")
        return self

    def shares(self) -> dict[str | None, int]:
        """The rows wanted of each label. Without labels there is one share, under None."""
        if not self.labels:
            return {None: self.count}
        each, extra = divmod(self.count, len(self.labels))
        return {label: each + (at < extra) for at, label in enumerate(self.labels)}
