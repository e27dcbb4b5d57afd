"""One candidate in full."""

from pydantic import Field

from momha.base.text import with_newlines
from momha.evaluation.records import Trace
from momha.history.candidates import Candidate, History
from momha.history.summary import summary
from momha.queries.examples import example_lines

_ERRORS_SHOWN = 5


class Shown(Candidate):
    source: str
    summary: str
    trace_folder: str
    traces: list[Trace] = Field(exclude=True, repr=False)

    def in_words(self, with_source: bool = True) -> str:
        origin = f" from {', '.join(self.parents)}" if self.parents else ""
        lines = [f"{self.id}: {self.status}, proposed by {self.proposer}{origin}", self.hypothesis]
        if self.reason:
            lines.append(
                f"Rejected by the {self.gate} gate: {self.reason}" if self.gate else f"Partial: {self.reason}."
            )
        if scores := self.measured:
            lines.append(f"On {scores.examples} search rows: {scores.in_words()}")
        if self.reward is not None:
            lines.append(f"Reward {self.reward:.4f}." + "".join(f" It misses {limit}." for limit in self.misses))
        lines.append(self.summary)
        if errors := [trace for trace in self.traces if trace.fault]:
            shown = errors[:_ERRORS_SHOWN]
            lines += [f"\n{len(shown)} of {len(errors)} errors; all traces are in {self.trace_folder}"]
            lines += map(example_lines, shown)
        lines += ["\n" + with_newlines(self.source).rstrip()] * with_source
        return "\n".join(filter(None, lines))


def show(history: History, candidate: str = "best") -> Shown:
    """A candidate's hypothesis, scores, kinds of error, tokens by call, and source."""
    found = history.find(candidate)
    store = history.traces(found.id)
    traces = list(store.by_row().values())
    return Shown(
        **dict(found),
        source=history.source(found.id),
        summary=summary(traces) if traces else history.summary(found.id),
        trace_folder=str(store.folder),
        traces=traces,
    )
