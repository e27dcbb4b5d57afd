"""`RUN/report.html`: one file that works offline."""

from html import escape
from pathlib import Path

from momha.base.storage import write_text
from momha.history.run import Run
from momha.report.summary import summary


def write_report(run: Run) -> Path:
    result, path = run.result(), run.path / "report.html"
    text = summary(result) if result else "The search is not finished."
    write_text(path, f'<!doctype html><meta charset="utf-8"><title>momha</title><pre>{escape(text)}</pre>')
    return path
