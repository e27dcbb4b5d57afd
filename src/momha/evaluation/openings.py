"""A log of every time test rows were scored. A verdict on reused rows is weaker, and must say so."""

from contextlib import suppress
from pathlib import Path

from momha.base.files import cache_folder, digest, read_json, write_json
from momha.data.task import Row
from momha.errors import InputError

FORMAT = 1
_SHARED_ROWS = 0.1


def log_opening(opener: str, rows: list[Row]) -> int:
    """Log that these test rows were scored, and return how many other openers saw them before.

    Rows are matched by content, so that a renamed or extended file is still the same data set. A log that cannot be
    read or written stops nothing.
    """
    ids, earlier = {row.content for row in rows}, 0
    with suppress(OSError, InputError):
        folder = cache_folder() / "openings"
        folder.mkdir(exist_ok=True)
        own = folder / f"{digest(opener)[:24]}.json"
        others = (path for path in folder.glob("*.json") if path != own)
        earlier = sum(len(ids & _rows_in(path)) > _SHARED_ROWS * len(ids) for path in others)
        write_json(own, {"format": FORMAT, "rows": sorted(ids)})
    return earlier


def _rows_in(path: Path) -> set[str]:
    """Return the rows that one entry of the log names. A damaged file names none."""
    try:
        return set(read_json(path)["rows"])
    except (InputError, LookupError, TypeError, RecursionError):
        return set()
