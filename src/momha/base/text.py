"""Untrusted text, made fit for a terminal or a prompt."""

import re
from collections.abc import Iterable, Sequence

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    """Return text with its control characters escaped, so that it cannot move the cursor or retitle the window."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def with_newlines(text: str) -> str:
    """Return text with plain line ends in place of Windows' and old Macs'."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def one_line(text: object, width: int) -> str:
    """Return a value as one line of at most `width` characters."""
    line = " ".join(str(text).split())
    return line if len(line) <= width else f"{line[: width - 3]}..."


def shorten(text: str, most: int) -> str:
    """Return long text without its middle. A prompt's query and a traceback's cause come last."""
    if len(text) <= most:
        return text
    tail = most // 3
    return f"{text[: most - tail]}\n[{len(text) - most:,} characters left out]\n{text[len(text) - tail :]}"


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, such as "3 rows"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], numbers: range) -> str:
    """Lay out a table as text. The columns in `numbers` are aligned to the right."""
    cells = [headers, *rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pad = [str.rjust if at in numbers else str.ljust for at in range(len(headers))]
    return "\n".join("  ".join(pad[at](cell, widths[at]) for at, cell in enumerate(row)).rstrip() for row in cells)
