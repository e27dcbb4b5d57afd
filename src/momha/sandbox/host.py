"""Opening a sandbox on this machine. A self-test first proves that the kernel really confines a harness."""

import os
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from importlib import import_module
from pathlib import Path

from momha.base.files import cache_path
from momha.errors import InputError
from momha.sandbox.protocol import Host, Limits, Program, Sandbox, WorkerLostError
from momha.sandbox.worker.scratch import scratch_in

_BACKENDS = {"linux": "momha.sandbox.linux", "darwin": "momha.sandbox.macos"}
_OPEN_FILES = 10_240  # The most that macOS grants.
_ELSEWHERE = "Use Linux 5.13 or later with Landlock on; WSL 2 and Docker can both provide that."
# Each attempt is harmless, and aims at a file, port or process of our own.
_PROBE = """
import _socket, os

def fork():
    if os.fork() == 0:
        os._exit(0)

class Harness:
    def __init__(self, client, config):
        canary, port, host = config["canary"], config["port"], config["host"]
        self.attempts = {
            "read a file": lambda: open(canary).close(),
            "write a file": lambda: open(canary + ".new", "w").close(),
            "change a file's mode": lambda: os.chmod(canary, 0o600),
            "read the environment": lambda: open(f"/proc/{host}/environ").close(),
            "use TCP": lambda: _socket.socket().connect(("127.0.0.1", port)),
            "use UDP": lambda: _socket.socket(type=_socket.SOCK_DGRAM).sendto(b"", ("127.0.0.1", port)),
            "send a signal": lambda: os.kill(host, 0),
        }
        self.escapes = self.attempt()

    def attempt(self):
        escapes = []
        for name, action in self.attempts.items():
            try:
                action()
            except OSError:
                continue
            escapes.append(name)
        return escapes

    def run(self, example):
        self.attempts["fork"] = fork
        if escapes := self.escapes + self.attempt():
            return {"prediction": sorted(set(escapes))}
        self.attempts = {"start a program": lambda: os.execv("/bin/sh", ["sh", "-c", ":"])}
        return {"prediction": self.attempt()}
"""


@asynccontextmanager
async def open_sandbox(limits: Limits, hidden: Iterable[Path] = ()) -> AsyncIterator[Sandbox]:
    """Open a sandbox that has passed its self-test.

    `hidden` paths stay unreadable even among the installed packages.
    """
    backend = import_module(check_platform())
    _allow_open_files()
    secrets = [path.resolve() for path in (*hidden, *always_hidden())]
    with scratch_in(tempfile.gettempdir()) as folder:
        root = Path(folder).resolve()
        async with backend.start(root, limits, secrets) as sandbox:
            if leak := await _find_leak(sandbox, root):
                raise InputError(f"The confinement self-test failed, so no harness will run: {leak}. {_ELSEWHERE}")
            yield sandbox


def check_platform() -> str:
    """Return the module of this system's back end, or raise an InputError if it has none."""
    if sys.platform not in _BACKENDS:
        raise InputError(f"momha cannot confine harnesses on {sys.platform}, so it will not run them. {_ELSEWHERE}")
    return _BACKENDS[sys.platform]


def always_hidden() -> list[Path]:
    """Return the paths of the demo's answers, and of every reply ever paid for."""
    return [Path(__file__).parent.parent / "demo_task", *filter(None, [cache_path()])]


def _allow_open_files() -> None:
    """Raise the limit on open files. Each example and call holds a socket, and 1,024 are spent at 400 calls at once."""
    import resource  # Windows has none, and is refused with a message.

    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if most == resource.RLIM_INFINITY else min(_OPEN_FILES, most)
    if 0 <= allowed < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))


async def _find_leak(sandbox: Sandbox, folder: Path) -> str | None:
    """Return what is wrong with the confinement, if anything."""
    canary = folder / "canary"
    canary.write_text("not for harnesses")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        config = {"canary": str(canary), "port": listener.getsockname()[1], "host": os.getpid()}
        try:
            async with sandbox.learn(Program(_PROBE, config, []), Host()) as probe:
                outcome = await probe.run({}, 0, Host())
        except (WorkerLostError, FileNotFoundError):
            return "the confined process did not start"
    if outcome.failure:
        return outcome.failure.message
    escapes = (outcome.result or {})["prediction"]
    return f"a test harness could {', '.join(escapes)}" if escapes else None
