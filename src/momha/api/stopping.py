"""For commands that are carried on by running them again."""

from collections.abc import Iterator
from contextlib import contextmanager

from momha.base.errors import BudgetError, StoppedError
from momha.models.budget import Ledger


@contextmanager
def repeatable(ledger: Ledger) -> Iterator[None]:
    """Says what a stop has cost, and how to go on."""
    try:
        yield
    except (BudgetError, StoppedError) as error:
        advice = "Run the same command again to carry on: what was paid for is kept."
        raise type(error)(f"{error}\nSpent: {ledger.spent.in_words()}. {advice}") from error
