"""`RUN/report.html`: one file that works offline."""

import os
from pathlib import Path

from momha.base.storage import write_text
from momha.history.run import Run

REPORT = "report.html"


def write_report(run: Run, path: Path | None = None) -> Path:
    from momha.report.page.rendering import render  # It brings Jinja.

    path = path or run.path / REPORT
    write_beside_others(path, render(run))
    return path


def write_beside_others(path: Path, text: str) -> None:
    """A search and `momha report` may write the same file at once, so each has a draft of its own."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        write_text(draft, text)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
