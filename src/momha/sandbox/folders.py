"""Scratch folders for a harness's examples.

Removing a folder can wait for the disk, and every call waits with it. Few examples use theirs, so one that is
untouched goes to a later example.
"""

import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from momha.sandbox.worker import scratch

_NEVER = (0, 0)  # Times of access and change. An example cannot set them, and any use of the folder moves one.


class Folders:
    """What is left goes with `parent`."""

    def __init__(self, parent: str, is_running: Callable[[int], bool]) -> None:
        self._parent, self._is_running = parent, is_running
        self._returned: deque[tuple[int, str]] = deque()

    def take(self) -> str:
        for _ in range(len(self._returned)):
            pid, folder = self._returned.popleft()
            if self._is_running(pid):  # A killed process still finishes the system call that it is in.
                self._returned.append((pid, folder))
            elif _is_untouched(folder):
                return folder
            else:
                scratch.remove(folder)
        os.utime(folder := scratch.make_in(self._parent), ns=_NEVER)
        return folder

    def give_back(self, folder: str, pid: int | None) -> None:
        """`pid` is the process that had it, if that is known."""
        if pid and _is_untouched(folder):
            self._returned.append((pid, folder))
        else:
            scratch.remove(folder)


def _is_untouched(folder: str) -> bool:
    with suppress(OSError):
        status = os.lstat(folder)
        return (status.st_atime_ns, status.st_mtime_ns) == _NEVER
    return False
