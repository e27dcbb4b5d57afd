"""The commands for being the proposer yourself."""

from typing import Annotated

from typer import Argument, Option

import momha
from momha.cli import options as o
from momha.cli.output import print_answer
from momha.cli.running import print_result

File = Annotated[str, Argument(metavar="FILE", help="A harness file.")]


def check(
    harness: File,
    run: Annotated[o.Text, o.text("--run", "RUN", "Check against this run. Default: the workspace you are in.")] = None,
    kind: Annotated[str, o.text("--kind", "KIND", "With no run: whose guard applies. Default: classify.")] = "classify",
    as_json: o.Json = False,
) -> None:
    """Put a harness through the free gates. No model is called."""
    print_answer(momha.check(harness, run, kind=kind), as_json)


def submit(
    run: o.RunPath,
    harness: File,
    name: Annotated[o.Text, o.text("--name", "NAME", "Default: the file's name.")] = None,
    hypothesis: Annotated[o.Text, o.text("--hypothesis", "TEXT", "Default: from the file's first comments.")] = None,
    parents: Annotated[o.Texts, o.text("--parent", "ID", "Repeatable. Default: as for --hypothesis.")] = None,
    race: Annotated[bool, Option(help="Stop once it is beaten.")] = True,
    trust: o.Trust = None,
    as_json: o.Json = False,
) -> None:
    """Score a file as the next candidate of a run opened with --proposer none."""
    print_answer(
        momha.submit(
            run, harness, name=name, hypothesis=hypothesis, parents=parents or None, race=race, trust=bool(trust)
        ),
        as_json,
    )


def finish(run: o.RunPath, trust: o.Trust = None, as_json: o.Json = False) -> None:
    """End a search where it stands, and test its finalists on held-out rows."""
    print_result(momha.finish(run, trust=bool(trust)), as_json)
