"""The command that looks after the call cache."""

from typing import Annotated

from typer import Option

import momha
from momha.cli import options as o
from momha.cli.output import print_answer


def cache(
    older_than: Annotated[o.Text, o.text("--older-than", "AGE", "Delete what is older, such as 30d or 12h.")] = None,
    clear: Annotated[bool, Option("--clear", help="Delete every reply and vector.")] = False,
    as_json: o.Json = False,
) -> None:
    """Show the size and age of the call cache, or delete from it."""
    print_answer(momha.cache(older_than=older_than, clear=clear), as_json)
