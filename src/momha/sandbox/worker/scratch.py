"""Scratch folders. A harness may leave them in any state, such as nested too deeply for `shutil.rmtree`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

SCRATCH_BYTES = 64 * 2**20


def make_in(parent: str | os.PathLike[str]) -> str:
    """Make a private folder, and return its path."""
    os.mkdir(folder := _new_name(os.fspath(parent)), 0o700)
    return folder


@contextmanager
def scratch_in(parent: str | os.PathLike[str]) -> Iterator[str]:
    """Yield a private folder, which is removed afterwards."""
    folder = make_in(parent)
    try:
        yield folder
    finally:
        remove(folder)


def remove(top: str) -> None:
    """Remove a folder. Each inner one moves to the top before it is emptied, so that no path grows long."""
    folders = [top]
    for folder in folders:
        with suppress(OSError):
            for entry in list(os.scandir(folder)):
                if entry.is_dir(follow_symlinks=False):
                    os.chmod(entry, 0o700)
                    folders.append(_new_name(top))
                    os.rename(entry, folders[-1])
                else:
                    os.unlink(entry)
    for folder in reversed(folders):
        with suppress(OSError):
            os.rmdir(folder)


def _new_name(parent: str) -> str:
    return f"{parent}/momha-{os.urandom(8).hex()}"
