"""Sharing the budget between the search and the final test."""

import math
import time

from momha.evaluation.records import Scores, Trace
from momha.history.candidates import History
from momha.history.settings import Settings
from momha.models.budget import Budget, Ceiling
from momha.tasks.task import Dataset

_MARGIN = 1.25  # Test rows may cost more than search rows did.


def whole_budget(settings: Settings) -> Ceiling:
    deadline = time.monotonic() + (settings.max_time or math.inf)
    return Ceiling(settings.max_tokens, settings.max_cost or math.inf, deadline)


class Allowance:
    def __init__(self, budget: Budget, history: History, dataset: Dataset) -> None:
        self._budget, self._history = budget, history
        self._whole = budget.ceiling
        self._test_rows = _MARGIN * len(dataset.test)
        self._search_share = len(dataset.search) / (len(dataset.search) + self._test_rows)
        self._began = time.monotonic()
        self._tokens_evaluated = 0

    def count(self, trace: Trace) -> None:
        """Cached or not: the pace of these examples is the estimate for the test's."""
        self._tokens_evaluated += trace.tokens

    def time_is_up(self) -> bool:
        return time.monotonic() > self._budget.ceiling.deadline

    def open_for_candidate(self) -> None:
        """Keep back enough to test the baseline, and either the present best or this candidate."""
        scores = list(self._history.scores().values())
        baseline = self._test_cost(scores[0] if scores else None)
        best = self._test_cost(self._history.scores()[self._history.best()] if len(scores) > 1 else None)
        limits = []
        for used, whole, for_baseline, for_best in zip(self._used(), self._totals(), baseline, best, strict=True):
            left = whole - used - for_baseline
            limits.append(used + min(left - for_best, left * self._search_share))
        self._budget.ceiling = Ceiling(*limits)

    def open_for_test(self) -> None:
        """A test that has begun is not cut short for time."""
        self._budget.ceiling = Ceiling(self._whole.tokens, self._whole.usd)

    def covers_test_of(self, scores: Scores, share_left: float) -> bool:
        costs = zip(self._used(), (cost * share_left for cost in self._test_cost(scores)), self._totals(), strict=True)
        return all(used + cost <= whole or not cost for used, cost, whole in costs)

    def _used(self) -> tuple[float, float, float]:
        spent = self._budget.ledger.spent
        return spent.tokens, spent.usd or 0, time.monotonic()

    def _totals(self) -> tuple[float, float, float]:
        return self._whole.tokens, self._whole.usd, self._whole.deadline

    def _test_cost(self, scores: Scores | None) -> tuple[float, float, float]:
        if scores is None:
            return 0, 0, 0
        seconds_a_token = (time.monotonic() - self._began) / (self._tokens_evaluated or math.inf)
        tokens = scores.tokens * self._test_rows
        return tokens, (scores.usd or 0) * self._test_rows, tokens * seconds_a_token
