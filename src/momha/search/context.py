"""What the loop and the finish work with."""

from dataclasses import dataclass, field, replace
from typing import Protocol

from momha.base.errors import BudgetError, RejectedError, StoppedError
from momha.evaluation.records import Scores, Trace
from momha.evaluation.refusals import are_many
from momha.evaluation.runner import Evaluator, Waves, all_at_once
from momha.history.candidates import Candidate
from momha.history.run import Run
from momha.history.traces import Traces
from momha.models.budget import Spend
from momha.search.admission import Admission
from momha.search.allowance import Allowance
from momha.tasks.task import Dataset, Row

OWN_REPLIES = "own"  # The draw on which a model that varies is tested.


class Observer(Protocol):
    """Is told what happens, to show progress."""

    def say(self, text: str) -> None: ...

    def begin(self, title: str, hypothesis: str, examples: int, examples_after: int) -> None:
        """`examples_after` is the most that later evaluations will add."""

    def advance(self, trace: Trace, spent: Spend) -> None: ...

    def end(self, scores: Scores, is_new_best: bool) -> None: ...


@dataclass(frozen=True)
class Search:
    run: Run
    dataset: Dataset
    evaluator: Evaluator
    allowance: Allowance
    admission: Admission
    observer: Observer
    _scored: dict[str, list[Trace]] = field(default_factory=dict)

    @property
    def spent(self) -> Spend:
        return self.evaluator.gateway.budget.ledger.spent

    def scored_traces(self, candidate_id: str) -> list[Trace]:
        """A fully scored candidate's, in the order of the search rows."""
        if candidate_id not in self._scored:
            by_row = self.run.history.traces(candidate_id).by_row()
            self._scored[candidate_id] = [by_row[row.id] for row in self.dataset.search]
        return self._scored[candidate_id]

    async def evaluate(
        self,
        candidate: Candidate,
        rows: list[Row],
        store: Traces,
        split: str,
        waves: Waves = all_at_once,
        draw: str = "",
    ) -> list[Trace]:
        """Each trace is stored as it arrives. A stored one is not run again, unless the provider refused it."""

        def keep(trace: Trace) -> None:
            store.add(trace)
            self.allowance.count(trace)
            self.observer.advance(trace, self.spent)

        stored, earlier = store.by_row(), store.earlier.by_row()
        known = {row: trace for row, trace in stored.items() if not trace.refused}
        for trace in known.values():
            self.observer.advance(trace, self.spent)
        is_stored = waves is all_at_once and all(row.id in known for row in rows)
        if is_stored and len(store.learning()) == len(self.dataset.info.each_part()):
            return [known[row.id] for row in rows]  # Not even `learn` runs again.
        self._scored.pop(candidate.id, None)
        evaluator = replace(
            self.evaluator,
            draw=draw or (OWN_REPLIES if split == "test" and self.run.record.varies else ""),
            earlier=earlier,
            earlier_learning=store.earlier.learning(),
        )
        source = self.run.history.source(candidate.id)
        try:
            evaluation = await evaluator.evaluate(source, rows, f"{candidate.id} {split}", keep, known, waves)
        except (BudgetError, RejectedError):
            await self.evaluator.settle()
            raise
        store.set_learning(evaluation.learning)
        store.drop_earlier()
        self._check_refusals(candidate, evaluation.traces, earlier | stored, split)
        return evaluation.traces

    def _check_refusals(self, candidate: Candidate, traces: list[Trace], before: dict[str, Trace], split: str) -> None:
        """Stop if the provider refused many rows, unless it had refused those before, and so always may."""
        refused = {trace.row: trace for trace in traces if trace.refused}
        if not are_many(len(refused), len(traces)):
            return
        baseline = self.run.history.candidates[0]
        of_baseline = self.run.test_traces(baseline.id) if split == "test" else self.run.history.traces(baseline.id)
        known = [*before.values(), *([] if candidate is baseline else of_baseline.by_row().values())]
        new = refused.keys() - {trace.row for trace in known if trace.refused}
        if are_many(len(new), len(traces)) or (candidate is baseline and 2 * len(refused) > len(traces)):
            said = next((trace.failure.message for trace in refused.values() if trace.failure), "")
            raise StoppedError(
                f"The provider refused {len(refused)} of {len(traces)} {split} rows of {candidate.id}, as it would "
                f"under a quota. They get no score, and are tried again. {said}".strip()
            )
