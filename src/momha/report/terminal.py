"""Numbers and untrusted text, made fit for a terminal."""

import re
from collections.abc import Iterable

from rich.console import Console
from rich.table import Column, Table

from momha.evaluation.records import Scores
from momha.models.budget import Spend

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_PIPE_WIDTH = 200


def plain(text: str) -> str:
    """Data, models and candidates must not be able to move the cursor or retitle the window."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def console(stderr: bool = False) -> Console:
    shown = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not (shown.is_terminal or shown.is_jupyter):
        shown.width = _PIPE_WIDTH
    return shown


def table(text_columns: int, headers: list[str], rows: Iterable[list[str]]) -> Table:
    """The first columns are text and the others numbers, apart from a last one without a header."""
    columns = [
        Column(header, justify="right" if at >= text_columns and header else "left", overflow="fold", no_wrap=not at)
        for at, header in enumerate(headers)
    ]
    grid = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        grid.add_row(*map(plain, row))
    return grid


def safety(scores: Scores) -> str:
    return "n/a" if scores.safety is None else f"{scores.safety:.1%}"


def axes(scores: Scores) -> str:
    failed = f", {scores.failed} failed" if scores.failed else ""
    return f"{scores.metric} {scores.accuracy:.1%}, safety {safety(scores)}, tokens {scores.tokens:.0f}{failed}"


def spend(spent: Spend) -> str:
    dollars = "price unknown" if spent.usd is None else f"${spent.usd:.{4 if 0 < spent.usd < 1 else 2}f}"
    return f"{spent.calls:,} calls, {spent.tokens:,} tokens, {dollars}"
