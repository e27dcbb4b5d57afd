"""Two candidates side by side: scores, the examples that changed, tokens by call, and the source."""

from difflib import unified_diff

from pydantic import BaseModel, Field

from momha.base.errors import InputError
from momha.evaluation.records import Trace
from momha.history.candidates import Candidate, History
from momha.history.summary import tokens_by_call
from momha.queries.examples import given, question
from momha.queries.tracing import changed

_ROWS_SHOWN = 8


class Diff(BaseModel):
    """`fixed` and `broke` name rows. They are None unless both candidates have traces."""

    before: Candidate
    after: Candidate
    fixed: list[str] | None
    broke: list[str] | None
    source_diff: str
    traces: tuple[dict[str, Trace], dict[str, Trace]] = Field(exclude=True, repr=False)

    def in_words(self, with_source: bool = True) -> str:
        lines = []
        for candidate, traces in zip((self.before, self.after), self.traces, strict=True):
            unscored = candidate.reason if candidate.status == "beaten" else candidate.status
            state = unscored if candidate.reward is None else f"reward {candidate.reward:.4f}"
            lines.append(f"{candidate.id}: {candidate.measured.in_words() + ', ' if candidate.measured else ''}{state}")
            lines += [f"    {line}" for line in tokens_by_call(list(traces.values()))]
        for verb, rows in (("fixed", self.fixed), ("broke", self.broke)):
            if rows is not None:
                first = f", the first {_ROWS_SHOWN} shown" * (len(rows) > _ROWS_SHOWN)
                lines += [f"\n{self.after.id} {verb} {len(rows)}{first}", *map(self._change, rows[:_ROWS_SHOWN])]
        return "\n".join(lines + ["", self.source_diff or "The sources are the same."] * with_source)

    def _change(self, row: str) -> str:
        old, new = (traces[row] for traces in self.traces)
        return f"{question(new)}\n    before {given(old)}; now {given(new)}"


def diff(history: History, candidate: str, other: str | None = None) -> Diff:
    """What changed from `candidate` to `other`: examples fixed and broken, tokens by call, and the source.

    With one candidate, what changed from its parent to it.
    """
    before, after = history.find(candidate), history.find(candidate if other is None else other)
    if other is None:
        if not after.parents:
            raise InputError(f"{after.id} has no parent. Name two candidates.")
        before = history.find(after.parents[0])
    old, new = (history.traces(each.id).by_row() for each in (before, after))
    sources = [history.source(each.id).splitlines() for each in (before, after)]
    return Diff(
        before=before,
        after=after,
        fixed=changed(old, new, better=True) if old and new else None,
        broke=changed(old, new, better=False) if old and new else None,
        source_diff="\n".join(unified_diff(sources[0], sources[1], before.id, after.id, lineterm="")),
        traces=(old, new),
    )
