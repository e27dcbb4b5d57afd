"""`momha.write_report`."""

from pathlib import Path

from pydantic import BaseModel

from momha.base.errors import InputError
from momha.base.storage import PathLike
from momha.base.trust import require
from momha.history.links import outside_links
from momha.history.run import Run, is_workspace
from momha.report import page

_SIGNATURE = b'<meta name="generator" content="momha report">'


class Reported(BaseModel):
    run: str
    report: str

    def in_words(self) -> str:
        return f"Wrote {self.report}. Open it in a browser."


def write_report(run: PathLike, *, out: PathLike | None = None, trust: bool = False) -> Reported:
    """Write a run's page, by default to `<run>/report.html`. A search may be working on the run meanwhile."""
    if is_workspace(Path(run)):
        raise InputError(
            "The report shows more than a proposer may see, so it is not made from a workspace. "
            "Here, use `momha list`, `show` and `trace`."
        )
    opened = Run(Path(run))
    require(opened.path, outside_links(opened.path), trust)
    path = opened.path / page.REPORT if out is None else Path(out)
    try:
        if path.resolve() != opened.path.resolve() / page.REPORT:
            _check_place(path)
        page.write_report(opened, path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place with --out.") from None
    return Reported(run=str(opened.path), report=str(path))


def _check_place(path: Path) -> None:
    if any((folder / "run.json").is_file() and (folder / "history").is_dir() for folder in path.resolve().parents):
        raise InputError(f"{path} is inside a run, where a proposer might read it. Choose a place outside.")
    if path.exists() and not (path.is_file() and _is_report(path)):
        raise InputError(f"{path} already exists, and is not a report. Give --out a new file's name.")


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return _SIGNATURE in file.read(1000)
