"""Limits that the kernel keeps for one process."""

import resource

SCRATCH_BYTES = 64 * 2**20
_OPEN_FILES = 64


def cap(limit: int, most: int) -> None:
    """Lower a limit for good."""
    _, hard = resource.getrlimit(limit)
    most = most if hard == resource.RLIM_INFINITY else min(most, hard)
    resource.setrlimit(limit, (most, most))


def cap_files() -> None:
    cap(resource.RLIMIT_CORE, 0)
    cap(resource.RLIMIT_FSIZE, SCRATCH_BYTES)
    cap(resource.RLIMIT_NOFILE, _OPEN_FILES)
