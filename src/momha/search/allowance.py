"""Sharing the budget between the search and the final test."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from operator import add

from momha.base.errors import BudgetError
from momha.evaluation.records import Scores, Trace
from momha.history.candidates import Candidate
from momha.history.run import Run
from momha.history.settings import Settings
from momha.models.budget import Ceiling, Spend
from momha.models.gateway import Gateway
from momha.tasks.task import Dataset

_Cost = tuple[float, float, float]  # Tokens, dollars and seconds.

_MARGIN = 1.25  # Test rows may cost more than search rows did.
_ROUND_SHARE = 0.75


def whole_budget(settings: Settings) -> Ceiling:
    deadline = time.monotonic() + (settings.max_time or math.inf)
    return Ceiling(settings.token_budget or math.inf, settings.max_cost or math.inf, deadline)


class Allowance:
    def __init__(self, gateway: Gateway, run: Run, dataset: Dataset) -> None:
        self._gateway, self._budget, self._run, self._history = gateway, gateway.budget, run, run.history
        self._given = gateway.budget.ceiling
        self._test_rows = _MARGIN * len(dataset.test)
        self._search_share = len(dataset.search) / (len(dataset.search) + self._test_rows)
        self._began = time.monotonic()
        self._tokens_evaluated = 0
        self._largest_calls: dict[str, _Cost] = {}

    def count(self, trace: Trace) -> None:
        """Cached or not: the pace of these examples is the estimate for the test's."""
        self._tokens_evaluated += trace.tokens + trace.judge_tokens

    def time_is_up(self) -> bool:
        self.open_for_candidate()
        return time.monotonic() > self._budget.ceiling.deadline

    def open_for_candidate(self, purpose: str = "") -> None:
        """Keep back enough to test the baseline, and either the present best or this candidate.

        What earlier commands paid for this purpose is part of its share.
        """
        self._open(lambda left, for_best: min(left - for_best, left * self._search_share), purpose)

    def require_test_of(self, candidate: Candidate, scores: Scores, traces: list[Trace]) -> None:
        """Before it becomes the best: its search rows may have come from the cache, and its test rows may not."""
        baseline, test = self._history.candidates[0], self._test_cost(scores)
        is_replay = self._budget.ledger.by_role.keys() <= {"check"}  # Then the test will come from the cache too.
        if candidate is baseline or not any(test) or is_replay:
            return
        self._largest_calls[candidate.id] = largest = self._largest_of(traces)
        tests, calls = [self._test_cost(baseline.measured), test], [self._largest_call(baseline), largest]
        has_tokens, has_dollars, _ = self._fits(tests, calls, but_for=f"{baseline.id} test")
        if not (has_tokens and has_dollars):
            raise BudgetError(f"The budget does not cover the test of {candidate.id}.")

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

    def _open(self, part: Callable[[float, float], float], purpose: str = "") -> None:
        """`part` gets what is left after the baseline's test, and the cost of the best's."""
        history = self._history
        baseline, best = history.candidates[0], history.find("best") if len(history.measured()) > 1 else None
        for_call = map(max, self._largest_call(baseline), self._largest_call(best or baseline))
        for_best = map(add, self._test_cost(best.measured if best else None), for_call)
        costs = zip(self._used(purpose), self._totals(), self._test_cost(baseline.measured), for_best, strict=True)
        self._budget.ceiling = Ceiling(
            *(used + part(whole - used - first, second) for used, whole, first, second in costs)
        )

    def open_for_test(self) -> None:
        """A test that has begun is not cut short for time."""
        self._budget.ceiling = Ceiling(self._whole.tokens, self._whole.usd)

    def covers_test_of(self, *names: str, share_left: float = 1) -> bool:
        candidates = list(map(self._history.find, names))
        tests = [self._test_cost(each.measured, share_left) for each in candidates]
        return all(self._fits(tests, list(map(self._largest_call, candidates))))

    def _fits(self, tests: Sequence[_Cost], calls: Sequence[_Cost], but_for: str = "") -> list[bool]:
        needed, for_call = map(sum, zip(*tests, strict=True)), map(max, zip(*calls, strict=True))
        costs = zip(self._used(but_for), needed, for_call, self._totals(), strict=True)
        return [used + cost + call <= whole or not cost for used, cost, call, whole in costs]

    def _used(self, but_for: str = "") -> _Cost:
        ledger = self._budget.ledger
        spent, apart = ledger.spent, ledger.by_purpose.get(but_for, Spend())
        return spent.tokens - apart.tokens, spent.priced_usd - apart.priced_usd, time.monotonic()

    def _totals(self) -> _Cost:
        return self._whole.tokens, self._whole.usd, self._whole.deadline

    def _test_cost(self, scores: Scores | None, share: float = 1) -> _Cost:
        if scores is None:
            return 0, 0, 0
        seconds_a_token = (time.monotonic() - self._began) / (self._tokens_evaluated or math.inf)
        rows = share * self._test_rows
        tokens = (scores.scoring_tokens or scores.tokens) * rows
        return tokens, (scores.scoring_usd or scores.usd or 0) * rows, tokens * seconds_a_token

    def _largest_call(self, candidate: Candidate) -> _Cost:
        """The last call of a test needs room for its worst case, however little it then costs."""
        if not (candidate.measured and candidate.measured.model_share):
            return 0, 0, 0
        if candidate.id not in self._largest_calls:
            self._largest_calls[candidate.id] = self._largest_of(self._history.traces(candidate.id).by_row().values())
        return self._largest_calls[candidate.id]

    def _largest_of(self, traces: Iterable[Trace]) -> _Cost:
        cases = [(0, 0.0), *(self._gateway.worst_case(call.request) for trace in traces for call in trace.calls)]
        return max(tokens for tokens, _ in cases), max(usd for _, usd in cases), 0
