"""The commands that read a run."""

from typing import Annotated, Any

from typer import Argument, Option

import momha
from momha.cli import options as o
from momha.cli.output import print_answer

_ID = "An id, a number, baseline or best."
CandidateId = Annotated[str, Argument(metavar="[ID]", help=_ID)]


def list_candidates(run: o.RunPath, as_json: o.Json = False) -> None:
    """List a run's candidates with their search scores."""
    print_answer(momha.list_candidates(run), as_json)


def top(
    run: o.RunPath,
    count: Annotated[int, Option("--count", "-n", metavar="N", help="How many.")] = 10,
    by: Annotated[str, Option(metavar="AXIS", help="reward, accuracy, safety or tokens.")] = "reward",
    as_json: o.Json = False,
) -> None:
    """List the best candidates."""
    axis: Any = by
    print_answer(momha.top(run, count, axis), as_json)


def pareto(run: o.RunPath, as_json: o.Json = False) -> None:
    """List the frontier, the cheapest first."""
    print_answer(momha.pareto(run), as_json)


def show(run: o.RunPath, candidate: CandidateId = "best", as_json: o.Json = False) -> None:
    """Show a candidate's hypothesis, scores, errors and source."""
    print_answer(momha.show(run, candidate), as_json)


def diff(
    run: o.RunPath,
    candidate: Annotated[str, Argument(metavar="ID", help=_ID)],
    other: Annotated[str | None, Argument(metavar="[OTHER]", help="Without it: from ID's parent to ID.")] = None,
    as_json: o.Json = False,
) -> None:
    """Show what changed from ID to OTHER: examples fixed and broken, tokens by call, source."""
    print_answer(momha.diff(run, candidate, other), as_json)


def trace(
    run: o.RunPath,
    candidate: CandidateId = "best",
    row: Annotated[str | None, Argument(metavar="[ROW]", help="The start of a row's id, or learn.")] = None,
    failed: Annotated[bool, Option("--failed", help="Only examples that lost points.")] = False,
    failure: Annotated[o.Text, o.text("--failure", "KIND", "Only wrong, not-a-label, truncated, exception...")] = None,
    fixed: Annotated[o.Text, o.text("--fixed", "OTHER", "Only examples on which it beats this candidate.")] = None,
    broke: Annotated[o.Text, o.text("--broke", "OTHER", "Only examples on which this candidate beats it.")] = None,
    text: Annotated[o.Text, o.text("--text", "TEXT", "Only traces that hold this text.")] = None,
    sort: Annotated[str, Option(metavar="BY", help="row, or tokens: the costliest first.")] = "row",
    limit: Annotated[int, Option("--limit", "-n", metavar="N", help="The most examples to show.")] = 20,
    full: Annotated[bool, Option("--full", help="Every prompt and reply, as with ROW.")] = False,
    as_json: o.Json = False,
) -> None:
    """Show a candidate's examples, or one example's prompts and replies."""
    filters: dict[str, Any] = {
        "failure": failure or ("any" if failed else None),
        "text": text,
        "sort": sort,
        "limit": limit,
    }
    print_answer(momha.trace(run, candidate, row, fixed=fixed, broke=broke, full=full, **filters), as_json)
