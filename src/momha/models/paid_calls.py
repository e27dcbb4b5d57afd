"""A call that costs something, as the dispatcher takes it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from momha.models.budget import Budget, Charge
from momha.models.calls import Usage
from momha.models.config import Model
from momha.models.prices import Price

Answer = TypeVar("Answer", bound=Usage)


@dataclass(frozen=True)
class Caller:
    """Who asks. `sample` keeps apart repeats of one request at a temperature above 0, and `draw` at any."""

    purpose: str
    role: str = "target"
    trial: int = 0
    sample: str = ""
    draw: str = ""


@dataclass(frozen=True)
class PaidCall(Generic[Answer]):
    model: Model
    price: Price
    caller: Caller
    budget: Budget
    most_input_tokens: int
    most_output_tokens: int
    send: Callable[[], Awaitable[Answer]]
    store: Callable[[Answer], None]
    plainest: Callable[[], "PaidCall[Answer]"]  # One that a working server of this model always answers.

    def probe(self) -> "PaidCall[Answer]":
        """Its answer is not kept, as it tells only how the server is right now."""
        return replace(self.plainest(), caller=replace(self.caller, role="probe"), store=lambda _: None)

    def check(self) -> "PaidCall[Answer]":
        """The same call, to compare with a stored answer, which it therefore leaves in place."""
        return replace(self, caller=replace(self.caller, role="check"), store=lambda _: None)

    def charge(self, usage: Usage) -> Charge:
        return Charge(
            role=self.caller.role,
            purpose=self.caller.purpose,
            model=self.model.name,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            usage_estimated=usage.usage_estimated,
            usd=self.price.of(usage),
        )
