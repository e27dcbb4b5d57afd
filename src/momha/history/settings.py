"""How a search is run. It is stored with the run, so that `resume` carries on alike."""

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from momha.base.options import Options
from momha.evaluation.objectives import Weights
from momha.sandbox.limits import Limits


class Settings(Options):
    """Token and dollar budgets cover the whole run. `max_time`, in seconds, covers one command."""

    proposer: str = "playbook"
    candidates: NonNegativeInt = 10
    max_tokens: PositiveInt = 3_000_000
    max_cost: PositiveFloat | None = None
    max_time: PositiveFloat | None = None
    concurrency: int = Field(default=16, ge=1, le=1024)
    seed: int = Field(default=0, ge=0, lt=2**32)
    weights: Weights = Weights()
    limits: Limits = Limits()
