"""The commands that read a run."""

from typing import Annotated

from typer import Argument

import momha
from momha.cli import options as o


def list_candidates(run: o.RunPath, as_json: o.Json = False) -> None:
    """List a run's candidates with their search scores."""
    from momha.report import terminal
    from momha.report.candidates import candidate_table

    listing = momha.list_candidates(run)
    if as_json:
        print(listing.model_dump_json(ensure_ascii=True))
    else:
        terminal.console().print(candidate_table(listing.candidates, listing.best, listing.frontier))


def show(
    run: o.RunPath,
    candidate: Annotated[str, Argument(metavar="[ID]", help="An id, a number, baseline or best.")] = "best",
    as_json: o.Json = False,
) -> None:
    """Show a candidate's hypothesis, scores, errors and source."""
    from momha.report.candidates import describe

    shown = momha.show(run, candidate)
    print(
        shown.model_dump_json(ensure_ascii=True)
        if as_json
        else describe(shown, shown.source, shown.traces, shown.trace_folder)
    )
