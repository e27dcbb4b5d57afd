"""`momha.list_candidates` and `momha.show`: reading a run, also while it is going on."""

from pathlib import Path

from pydantic import BaseModel, Field

from momha.api.project import PathLike
from momha.evaluation.records import Trace
from momha.history.candidates import Candidate
from momha.history.run import Run


class Listing(BaseModel):
    run: str
    best: str | None
    frontier: list[str]
    candidates: list[Candidate]


class Shown(Candidate):
    source: str
    trace_folder: str
    traces: list[Trace] = Field(exclude=True, repr=False)


def list_candidates(run: PathLike) -> Listing:
    """Every candidate, with its scores on the search split or the reason for its rejection."""
    history = Run(Path(run)).history
    best = history.best() if history.scores() else None
    return Listing(run=str(run), best=best, frontier=history.frontier(), candidates=history.candidates)


def show(run: PathLike, candidate: str | int = "best") -> Shown:
    """One candidate, with its source and its traces on the search split."""
    history = Run(Path(run)).history
    found = history.find(str(candidate))
    traces = history.traces(found.id)
    return Shown(
        **dict(found),
        source=history.source(found.id),
        trace_folder=str(traces.folder),
        traces=list(traces.by_row().values()),
    )
