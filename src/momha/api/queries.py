"""Reading a run, also while it is going on: its candidates, their traces, and its report.

Given the run's workspace, the queries show only what a proposer may see.
"""

from pathlib import Path
from typing import Any, Unpack

from momha.base.display import Displayable
from momha.base.files import PathLike
from momha.base.keywords import takes_options
from momha.base.trust import require
from momha.errors import InputError
from momha.options import ReportOptions, TraceOptions
from momha.storage import queries
from momha.storage.run import Run, is_workspace, open_history, outside_links

Id = str | int
_SIGNATURE = b'<meta name="generator" content="momha report">'


def list_candidates(run: PathLike) -> queries.Listing:
    """Return every candidate, with its scores on the search split or the reason for its rejection."""
    return _naming_run(run, queries.listing(open_history(Path(run))))


def top(run: PathLike, count: int = 10, by: queries.Axis = "reward") -> queries.Listing:
    """Return the best candidates: by the run's own ranking, by `accuracy` or `safety`, or by fewest `tokens`."""
    return _naming_run(run, queries.top(open_history(Path(run)), count, by))


def pareto(run: PathLike) -> queries.Listing:
    """Return the frontier, the cheapest first."""
    return _naming_run(run, queries.pareto(open_history(Path(run))))


def show(run: PathLike, candidate: Id = "best") -> queries.Shown:
    """Return one candidate, with its source and its traces on the search split."""
    return queries.show(open_history(Path(run)), str(candidate))


def diff(run: PathLike, candidate: Id, other: Id | None = None) -> queries.Diff:
    """Return what changed from `candidate` to `other`; without `other`, from its parent to it."""
    return queries.diff(open_history(Path(run)), str(candidate), _text(other))


@takes_options
def trace(
    run: PathLike, candidate: Id = "best", row: str | None = None, **options: Unpack[TraceOptions]
) -> queries.Traced:
    """Return a candidate's traces, or with `row` one example's. `row` is the start of its id, or `learn`."""
    filters: dict[str, Any] = dict(options)
    filters.update(fixed=_text(options.get("fixed")), broke=_text(options.get("broke")))
    return queries.trace(open_history(Path(run)), str(candidate), row, **filters)


class Reported(Displayable):
    """Where a run's report was written."""

    run: str
    report: str

    def in_words(self) -> str:
        """Return this as the terminal shows it."""
        return f"Wrote {self.report}. Open it in a browser."


@takes_options
def write_report(run: PathLike, **options: Unpack[ReportOptions]) -> Reported:
    """Write a run's page, by default to `<run>/report.html`. A search may be working on the run meanwhile."""
    from momha.report import page  # The queries above do without its templates.

    if is_workspace(Path(run)):
        raise InputError(
            "The report shows more than a proposer may see, so it is not made from a workspace. "
            "Here, use `momha list`, `show` and `trace`."
        )
    opened, out = Run(Path(run)), options.get("out")
    require(opened.path, outside_links(opened.path), bool(options.get("trust")))
    path = opened.path / page.REPORT if out is None else Path(out)
    try:
        if path.resolve() != opened.path.resolve() / page.REPORT:
            _check_place(path)
        page.write_report(opened, path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place with --out.") from None
    return Reported(run=str(opened.path), report=str(path))


def _text(candidate: Id | None) -> str | None:
    return None if candidate is None else str(candidate)


def _naming_run(run: PathLike, found: queries.Listing) -> queries.Listing:
    found.run = str(run)
    return found


def _check_place(path: Path) -> None:
    """Refuse a place inside a run, or a file that is not a report."""
    if any((folder / "run.json").is_file() and (folder / "history").is_dir() for folder in path.resolve().parents):
        raise InputError(f"{path} is inside a run, where a proposer might read it. Choose a place outside.")
    if path.exists() and not (path.is_file() and _is_report(path)):
        raise InputError(f"{path} already exists, and is not a report. Give --out a new file's name.")


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return _SIGNATURE in file.read(1000)
