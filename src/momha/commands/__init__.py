"""The commands beside the search, one module each: init, doctor, synth, transfer, judge-check and cache."""

from collections.abc import Iterator
from contextlib import contextmanager

from momha.errors import BudgetError, StoppedError
from momha.models.budget import Ledger


@contextmanager
def repeatable(ledger: Ledger) -> Iterator[None]:
    """Add to a stop what it has cost, and that the same command carries on."""
    try:
        yield
    except (BudgetError, StoppedError) as error:
        advice = "Run the same command again to carry on: what was paid for is kept."
        raise type(error)(f"{error}\nSpent: {ledger.spent.in_words()}. {advice}") from error
