"""Links by which a run from someone else could have momha read or write files outside it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from momha.base.trust import Permission
from momha.history.folder import WORKSPACE
from momha.history.workspace import PROPOSALS


def outside_links(run: Path) -> list[Permission]:
    """A permission for each link that leads out of this run's folder."""
    inside = run.resolve()
    targets = (Path(os.path.realpath(link)) for link in _links(str(inside)))
    return [Permission(f"read or write {each}, by a link") for each in targets if not each.is_relative_to(inside)]


def _links(folder: str, depth: int = 0) -> Iterator[str]:
    """Not within what proposers wrote, where momha follows none."""
    with suppress(FileNotFoundError), os.scandir(folder) as entries:  # A search may be at work on it.
        for entry in entries:
            by_proposer = (depth == 0 and entry.name.startswith(WORKSPACE)) or (
                depth == 2 and entry.name.startswith(PROPOSALS)
            )
            if entry.is_symlink():
                yield entry.path
            elif entry.is_dir() and not by_proposer:
                yield from _links(entry.path, depth + 1)
