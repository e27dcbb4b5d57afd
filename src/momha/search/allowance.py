"""Sharing the budget between the search and the final test."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from momha.evaluation.records import Scores, Trace
from momha.history.run import Run
from momha.history.settings import Settings
from momha.models.budget import Budget, Ceiling
from momha.tasks.task import Dataset

_MARGIN = 1.25  # Test rows may cost more than search rows did.
_ROUND_SHARE = 0.75


def whole_budget(settings: Settings) -> Ceiling:
    deadline = time.monotonic() + (settings.max_time or math.inf)
    return Ceiling(settings.max_tokens, settings.max_cost or math.inf, deadline)


class Allowance:
    def __init__(self, budget: Budget, run: Run, dataset: Dataset) -> None:
        self._budget, self._run, self._history = budget, run, run.history
        self._given = budget.ceiling
        self._test_rows = _MARGIN * len(dataset.test)
        self._search_share = len(dataset.search) / (len(dataset.search) + self._test_rows)
        self._began = time.monotonic()
        self._tokens_evaluated = 0

    def count(self, trace: Trace) -> None:
        """Cached or not: the pace of these examples is the estimate for the test's."""
        self._tokens_evaluated += trace.tokens + trace.judge_tokens

    def time_is_up(self) -> bool:
        self.open_for_candidate()
        return time.monotonic() > self._budget.ceiling.deadline

    def open_for_candidate(self) -> None:
        """Keep back enough to test the baseline, and either the present best or this candidate."""
        self._open(lambda left, for_best: min(left - for_best, left * self._search_share))

    @contextmanager
    def for_round(self) -> Iterator[None]:
        """A proposer leaves something to score its candidates with.

        An outside program cannot be stopped at a price. What it spends beyond its part is added to the
        budget, as the round would otherwise have been paid for and not used. No paid round follows it.
        """
        self._open(lambda left, for_best: 0 if any(self._run.record.overshoot) else (left - for_best) * _ROUND_SHARE)
        allowed, (tokens_before, usd_before, began) = self._budget.ceiling, self._used()
        try:
            yield
        finally:
            tokens, usd, ended = self._used()
            self._began += ended - began  # A proposer's time says nothing about the test's.
            beyond = max(0, tokens - max(allowed.tokens, tokens_before)), max(0, usd - max(allowed.usd, usd_before))
            if any(beyond):
                self._run.update(overshoot=beyond)

    @property
    def _whole(self) -> Ceiling:
        tokens, usd = self._run.record.overshoot
        return replace(self._given, tokens=self._given.tokens + tokens, usd=self._given.usd + usd)

    def _open(self, part: Callable[[float, float], float]) -> None:
        """`part` gets what is left after the baseline's test, and the cost of the best's."""
        scores = self._history.measured()
        baseline = self._test_cost(self._history.candidates[0].measured)
        best = self._test_cost(scores[self._history.best()] if len(scores) > 1 else None)
        costs = zip(self._used(), self._totals(), baseline, best, strict=True)
        self._budget.ceiling = Ceiling(
            *(used + part(whole - used - first, second) for used, whole, first, second in costs)
        )

    def open_for_test(self) -> None:
        """A test that has begun is not cut short for time."""
        self._budget.ceiling = Ceiling(self._whole.tokens, self._whole.usd)

    def covers_test_of(self, *scores: Scores, share_left: float = 1) -> bool:
        needed = (share_left * sum(axis) for axis in zip(*map(self._test_cost, scores), strict=True))
        costs = zip(self._used(), needed, self._totals(), strict=True)
        return all(used + cost <= whole or not cost for used, cost, whole in costs)

    def _used(self) -> tuple[float, float, float]:
        spent = self._budget.ledger.spent
        return spent.tokens, spent.priced_usd, time.monotonic()

    def _totals(self) -> tuple[float, float, float]:
        return self._whole.tokens, self._whole.usd, self._whole.deadline

    def _test_cost(self, scores: Scores | None) -> tuple[float, float, float]:
        if scores is None:
            return 0, 0, 0
        seconds_a_token = (time.monotonic() - self._began) / (self._tokens_evaluated or math.inf)
        tokens = (scores.scoring_tokens or scores.tokens) * self._test_rows
        return tokens, (scores.scoring_usd or scores.usd or 0) * self._test_rows, tokens * seconds_a_token
