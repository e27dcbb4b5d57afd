"""Candidates as a table, and one candidate in full."""

from rich.table import Table

from momha.evaluation.records import Trace
from momha.history.candidates import Candidate
from momha.kit import as_text
from momha.report import terminal

_ERRORS_SHOWN = 5


def candidate_table(candidates: list[Candidate], best: str | None, frontier: list[str]) -> Table:
    def row(candidate: Candidate) -> list[str]:
        start, scores = [candidate.id, ", ".join(p[:4] for p in candidate.parents)], candidate.scores
        if scores is None:
            state = f"rejected by the {candidate.gate} gate" if candidate.gate else candidate.status
            return [*start, "", "", "", "", state]
        marks = ["best"] * (candidate.id == best) + ["frontier"] * (candidate.id in frontier)
        marks += [f"{scores.failed} failed"] * bool(scores.failed)
        numbers = [f"{scores.accuracy:.1%}", terminal.safety(scores), f"{scores.tokens:.0f}", f"{candidate.reward:.4f}"]
        return [*start, *numbers, ", ".join(marks)]

    metric = next((candidate.scores.metric for candidate in candidates if candidate.scores), "accuracy")
    return terminal.table(2, ["id", "parents", metric, "safety", "tokens", "reward", ""], map(row, candidates))


def describe(candidate: Candidate, source: str, traces: list[Trace], trace_folder: str) -> str:
    origin = f" from {', '.join(candidate.parents)}" if candidate.parents else ""
    lines = [f"{candidate.id}: {candidate.status}, proposed by {candidate.proposer}{origin}", candidate.hypothesis]
    if candidate.reason:
        lines.append(f"Rejected by the {candidate.gate} gate: {candidate.reason}")
    if candidate.scores:
        lines.append(f"On {candidate.scores.examples} search rows: {terminal.axes(candidate.scores)}")
    if errors := [trace for trace in traces if trace.score < 1]:
        lines.append(f"\n{min(len(errors), _ERRORS_SHOWN)} of {len(errors)} errors; all traces are in {trace_folder}")
    for trace in errors[:_ERRORS_SHOWN]:
        given = f"failed ({trace.failure.message})" if trace.failure else f"gave {trace.prediction!r:.80}"
        lines.append(f"  {trace.row} {as_text(trace.inputs)!r:.90}\n    wanted {trace.target!r}, {given}")
    return terminal.plain("\n".join([*lines, "", source.replace("\r\n", "\n").rstrip()]))
