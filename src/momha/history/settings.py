"""How a search is run. It is stored with the run, so that `resume` carries on alike."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from momha.evaluation.objectives import Requirements, Weights
from momha.history.method import Method
from momha.sandbox.limits import Limits

DEFAULT_TOKENS = 3_000_000


class Settings(Requirements):
    """Token and dollar budgets cover the whole run. `max_time`, in seconds, covers one command."""

    proposer: list[str] = Field(default=["playbook"], min_length=1)
    proposer_timeout: PositiveFloat = 1800
    proposer_reads: list[str] = []
    proposer_env: list[Annotated[str, Field(pattern=r"^\w+$")]] = []
    method: Method = Method()
    candidates: NonNegativeInt = 10
    max_tokens: PositiveInt | None = None
    max_cost: PositiveFloat | None = None
    max_time: PositiveFloat | None = None
    concurrency: int = Field(default=16, ge=1, le=1024)
    seed: int = Field(default=0, ge=0, lt=2**32)
    weights: Weights = Weights()
    limits: Limits = Limits()
    ray: str | None = Field(default=None, min_length=1, exclude=True)  # Not stored: it holds for one command.

    @field_validator("proposer", mode="before")
    @classmethod
    def _one_or_several(cls, chain: object) -> object:
        return [chain] if isinstance(chain, str) else chain

    @property
    def token_budget(self) -> int | None:
        """The default holds only where the user has set no budget of any sort."""
        return self.max_tokens if self.max_tokens or self.max_cost or self.max_time else DEFAULT_TOKENS

    def budget_in_words(self) -> str:
        """Each part of the budget, with the option that sets it."""
        parts = []
        if self.token_budget:
            parts.append(f"{self.token_budget:,} tokens ({'' if self.max_tokens else 'the default '}--max-tokens)")
        if self.max_cost:
            parts.append(f"${self.max_cost:,.{2 if self.max_cost >= 0.1 else 4}f} (--max-cost)")
        if self.max_time:
            parts.append(f"{self.max_time:,g} s (--max-time)")
        return " and ".join(parts)

    @property
    def required(self) -> Requirements:
        return Requirements(**self.model_dump(include=set(Requirements.model_fields)))
