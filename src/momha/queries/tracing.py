"""A candidate's traces, filtered."""

from typing import Literal

from pydantic import BaseModel, Field

from momha.base.errors import InputError
from momha.evaluation.records import Trace
from momha.history.candidates import History
from momha.queries.examples import example_lines, in_full, short_row
from momha.sandbox.outcome import Outcome


class Traced(BaseModel):
    id: str
    examples: int
    matching: int
    traces: list[Trace]
    learning: dict[str, Outcome] = {}
    full: bool = Field(exclude=True)

    def in_words(self) -> str:
        if self.learning:
            shown = sum(len(outcome.calls) for outcome in self.learning.values())
            parts = (f"== learn {part}\n{in_full(outcome)}" for part, outcome in self.learning.items())
            return "\n".join([f"{self.id}: {shown} of the {self.matching} calls of learn", *parts])
        first = f", the first {len(self.traces)} shown" * (len(self.traces) < self.matching)
        head = f"{self.id}: {self.matching} of {self.examples} examples{first}"
        return "\n".join([head, *map(in_full if self.full else example_lines, self.traces)])


def _traces_of(history: History, candidate: str) -> dict[str, Trace]:
    found = history.find(candidate)
    if traces := history.traces(found.id).by_row():
        return traces
    why = "this run's method shows a proposer none" if found.status == "scored" else f"it is {found.status}"
    raise InputError(f"{found.id} has no traces: {why}.")


def changed(before: dict[str, Trace], after: dict[str, Trace], better: bool) -> list[str]:
    """The rows that `after` fixed, or else those that it broke."""
    low, high = (before, after) if better else (after, before)
    return [row for row in after if row in before and high[row].score > low[row].score]


def trace(
    history: History,
    candidate: str = "best",
    row: str | None = None,
    failure: str | None = None,
    fixed: str | None = None,
    broke: str | None = None,
    text: str | None = None,
    sort: Literal["row", "tokens"] = "row",
    limit: int = 20,
    full: bool = False,
) -> Traced:
    """A candidate's examples, two lines each; one `row` (or `learn`), or `full`, gives every prompt and reply.

    Filters: `failure` (any, wrong, not-a-label, truncated, exception, timeout...), `fixed` or `broke` against
    another candidate, and `text` anywhere in the trace.
    """
    if limit < 1 or sort not in ("row", "tokens"):
        raise InputError("Give a limit of 1 or more, and sort by row or by tokens.")
    name = history.find(candidate).id
    traces = _traces_of(history, name)
    if row == "learn":
        learning = history.traces(name).learning()
        calls = sum(len(outcome.calls) for outcome in learning.values())
        for outcome in learning.values():
            del outcome.calls[limit:]
        return Traced(id=name, examples=len(traces), matching=calls, traces=[], learning=learning, full=True)
    kept = [each for key, each in traces.items() if not row or key.startswith(row) or short_row(key) == row]
    if not kept:
        raise InputError(f"{name} has no trace of the row {row!r}.")
    if failure:
        kept = _failing(kept, failure)
    for other, better in ((fixed, True), (broke, False)):
        if other is not None:
            rows = set(changed(_traces_of(history, other), traces, better))
            kept = [each for each in kept if each.row in rows]
    if text:
        kept = [each for each in kept if text.casefold() in in_full(each).casefold()]
    if sort == "tokens":
        kept.sort(key=lambda each: -each.tokens)
    return Traced(id=name, examples=len(traces), matching=len(kept), traces=kept[:limit], full=full or bool(row))


def _failing(traces: list[Trace], failure: str) -> list[Trace]:
    kept = [each for each in traces if each.fault and failure in ("any", each.fault)]
    if not kept and failure != "any":
        found = ", ".join(sorted({each.fault for each in traces if each.fault})) or "none"
        raise InputError(f"No example has the failure {failure!r}. The failures here are: {found}.")
    return kept
