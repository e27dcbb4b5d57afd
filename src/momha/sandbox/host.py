"""Opening a sandbox that has passed its self-test."""

import sys
import tempfile
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from importlib import import_module
from pathlib import Path

from momha.base.errors import InputError
from momha.base.storage import cache_path
from momha.sandbox.limits import Limits
from momha.sandbox.outcome import Sandbox
from momha.sandbox.selftest import find_leak
from momha.sandbox.worker.scratch import scratch_in

_BACKENDS = {"linux": "momha.sandbox.linux", "darwin": "momha.sandbox.macos"}
_OPEN_FILES = 10_240  # The most that macOS grants.
_ELSEWHERE = "Use Linux 5.13 or later with Landlock on; WSL 2 and Docker can both provide that."


def check_platform() -> str:
    if sys.platform not in _BACKENDS:
        raise InputError(f"momha cannot confine harnesses on {sys.platform}, so it will not run them. {_ELSEWHERE}")
    return _BACKENDS[sys.platform]


def always_hidden() -> list[Path]:
    """The demo's answers, and every reply ever paid for."""
    return [Path(__file__).parent.parent / "demo_task", *filter(None, [cache_path()])]


def _allow_open_files() -> None:
    """Each example and each call holds a socket, and the usual limit of 1,024 is spent at 400 calls at once."""
    import resource  # Windows has none, and is refused with a message.

    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if most == resource.RLIM_INFINITY else min(_OPEN_FILES, most)
    if 0 <= allowed < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))


@asynccontextmanager
async def open_sandbox(limits: Limits, hidden: Iterable[Path] = ()) -> AsyncIterator[Sandbox]:
    """`hidden` paths stay unreadable even if they lie among the installed packages."""
    backend = import_module(check_platform())
    _allow_open_files()
    secrets = [path.resolve() for path in (*hidden, *always_hidden())]
    with scratch_in(tempfile.gettempdir()) as folder:
        root = Path(folder).resolve()
        async with backend.start(root, limits, secrets) as sandbox:
            if leak := await find_leak(sandbox, root):
                raise InputError(f"The confinement self-test failed, so no harness will run: {leak}. {_ELSEWHERE}")
            yield sandbox
