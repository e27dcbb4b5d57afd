"""Limits that the kernel keeps for one process."""

import resource

from momha.sandbox.worker.scratch import SCRATCH_BYTES

OPEN_FILES = 64


def lowered(limit: int, most: int) -> tuple[int, int]:
    """Return the soft and hard limit that are at most `most`."""
    _, hard = resource.getrlimit(limit)
    most = most if hard == resource.RLIM_INFINITY else min(most, hard)
    return most, most


def cap(limit: int, most: int) -> None:
    """Lower a limit for good."""
    resource.setrlimit(limit, lowered(limit, most))


def cap_files() -> None:
    """Limit the size and number of this process's files."""
    cap(resource.RLIMIT_CORE, 0)
    cap(resource.RLIMIT_FSIZE, SCRATCH_BYTES)
    cap(resource.RLIMIT_NOFILE, OPEN_FILES)
