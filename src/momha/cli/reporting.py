"""The command that writes a run's page."""

from typing import Annotated

from typer import Argument

import momha
from momha.cli import options as o
from momha.cli.output import print_answer


def report(
    run: Annotated[str, Argument(metavar="RUN", help="A run's folder. Its search may still be running.")],
    out: Annotated[o.Text, o.text("--out", "FILE", "Where to write it. Default: RUN/report.html.")] = None,
    trust: o.Trust = None,
    as_json: o.Json = False,
) -> None:
    """Write a run's report: one HTML file that works offline."""
    print_answer(momha.write_report(run, out=out, trust=bool(trust)), as_json)
