"""Running a run's candidates on rows, and keeping each trace as it arrives, so that no row is paid for twice."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from momha.base.concurrency import gather
from momha.data.task import Dataset, Row
from momha.errors import BudgetError, HarnessError, RejectedError, StoppedError
from momha.evaluation.evaluator import Evaluator, Waves, all_at_once, are_many
from momha.evaluation.traces import Scores, Trace
from momha.models.budget import Budget, Spend
from momha.models.dispatch import Caller
from momha.sandbox.protocol import Call, Chat
from momha.search.budget import StudyBudget
from momha.storage.history import Candidate, Traces
from momha.storage.run import Run

OWN_REPLIES = "own"  # The draw on which a model that varies is tested.


class Observer(Protocol):
    """Is told what happens, to show progress."""

    def say(self, text: str) -> None:
        """Show a line."""

    def begin(self, title: str, hypothesis: str, examples: int, examples_after: int) -> None:
        """Start on an evaluation. `examples_after` is the most that later evaluations will add."""

    def advance(self, trace: Trace, spent: Spend) -> None:
        """Count one example."""

    def end(self, scores: Scores, is_new_best: bool) -> None:
        """Show an evaluation's scores."""


class Recorder:
    """An evaluator that writes to a run. Scoring, screening, breaking a tie and the test all go through it."""

    def __init__(self, run: Run, dataset: Dataset, evaluator: Evaluator, observer: Observer) -> None:
        self.run, self.history, self.dataset = run, run.history, dataset
        self.evaluator, self.observer = evaluator, observer
        self.budget = StudyBudget(evaluator.gateway, run, dataset)
        self._search_traces: dict[str, list[Trace]] = {}

    async def record(
        self,
        candidate: Candidate,
        rows: list[Row],
        store: Traces,
        split: str,
        budget: Budget,
        *,
        waves: Waves = all_at_once,
        draw: str = "",
        watch: Callable[[Chat], Chat] = lambda chat: chat,
    ) -> list[Trace]:
        """Return a candidate's traces on these rows. A stored one is not run again, unless the provider refused it."""
        stored, earlier, spent = store.by_row(), store.earlier.by_row(), self.budget.whole.spent
        known = {row: trace for row, trace in stored.items() if not trace.refused}
        for trace in known.values():
            self.observer.advance(trace, spent)
        is_stored = waves is all_at_once and all(row.id in known for row in rows)
        if is_stored and len(store.learning()) == len(self.dataset.info.each_part()):
            return [known[row.id] for row in rows]  # Not even `learn` runs again.
        if not draw and split == "test" and self.run.record.varies:
            draw = OWN_REPLIES
        evaluator = replace(
            self.evaluator.under(budget),
            draw=draw,
            watch=watch,
            earlier=earlier,
            earlier_learning=store.earlier.learning(),
        )
        source, began, tokens = self.history.source(candidate.id), time.monotonic(), 0

        def keep(trace: Trace) -> None:
            nonlocal tokens
            tokens += trace.tokens + trace.judge_tokens
            store.add(trace)
            self.observer.advance(trace, spent)

        if split == "search":
            self._search_traces.pop(candidate.id, None)
        try:
            evaluation = await evaluator.evaluate(source, rows, f"{candidate.id} {split}", keep, known, waves)
        except (BudgetError, RejectedError):
            await evaluator.drain()
            raise
        finally:
            self.budget.note_pace(tokens, time.monotonic() - began)
        store.set_learning(evaluation.learning)
        store.drop_earlier()
        self._check_refusals(candidate, evaluation.traces, earlier | stored, split)
        return evaluation.traces

    def search_traces(self, candidate_id: str) -> list[Trace]:
        """Return a fully scored candidate's traces, in the order of the search rows."""
        if candidate_id not in self._search_traces:
            by_row = self.history.traces(candidate_id).by_row()
            self._search_traces[candidate_id] = [by_row[row.id] for row in self.dataset.search]
        return self._search_traces[candidate_id]

    async def count_changed_replies(self, calls: Iterable[Call], draw: str, budget: Budget) -> int:
        """Ask these calls again, apart from their stored replies, and return how many get another reply."""
        gateway, caller = self.evaluator.gateway.under(budget), Caller("check", role="check", draw=draw)

        async def has_changed(call: Call) -> bool:
            with suppress(HarnessError):
                return (await gateway.chat(call.request, caller)).text != call.reply.text
            return False

        return sum(await gather(map(has_changed, calls)))

    def _check_refusals(self, candidate: Candidate, traces: list[Trace], before: dict[str, Trace], split: str) -> None:
        """Stop if the provider refused many rows, unless it had refused those before, and so always may."""
        refused = {trace.row: trace for trace in traces if trace.refused}
        if not are_many(len(refused), len(traces)):
            return
        baseline, known = self.history.candidates[0], list(before.values())
        if candidate is not baseline:
            store = self.run.test_traces(baseline.id) if split == "test" else self.history.traces(baseline.id)
            known += store.by_row().values()
        new = refused.keys() - {trace.row for trace in known if trace.refused}
        if are_many(len(new), len(traces)) or (candidate is baseline and 2 * len(refused) > len(traces)):
            said = next((trace.failure.message for trace in refused.values() if trace.failure), "")
            raise StoppedError(
                f"The provider refused {len(refused)} of {len(traces)} {split} rows of {candidate.id}, as it would "
                f"under a quota. They get no score, and are tried again. {said}".strip()
            )
