"""Running a shell line confined from outside. Unlike a harness, it may start programs and use the network."""

import asyncio
import json
import os
import socket
import sys
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from momha.base.errors import InputError
from momha.sandbox import setup
from momha.sandbox.host import always_hidden

Sink = Callable[[bytes], None]


@dataclass(frozen=True)
class Jail:
    """It writes only in `folder` and `scratch`. `hidden` wins over `readable`."""

    folder: Path
    scratch: Path
    readable: set[Path]
    hidden: list[Path]
    unwritable: list[Path]  # Tried before the program starts, as the hidden files are.
    watched: list[Path]


@dataclass
class Ended:
    status: int | None = None  # None if it was stopped.
    opened: list[str] = field(default_factory=list)
    all_opened: bool = True


def check_platform() -> None:
    if sys.platform != "linux":
        raise InputError("Outside programs can be confined only on Linux. Use --proposer agent or none.")


@asynccontextmanager
async def started(
    line: str, environment: dict[str, str], stdin: Path, jail: Jail, sinks: tuple[Sink, Sink], ended: Ended
) -> AsyncIterator[asyncio.Task[bytes]]:
    """Yields a task to wait for, not to cancel. On exit every process is gone, and `ended` is filled in."""
    settings = {"line": line, "environment": environment, "stdin": str(stdin), **_rules(jail)}
    control, theirs = socket.socketpair()
    launcher = await setup.start_worker("launcher", theirs, settings, stdout=PIPE, stderr=PIPE)
    assert launcher.stdout and launcher.stderr
    reader, writer = await asyncio.open_connection(sock=control)
    report = asyncio.ensure_future(reader.read())
    pumps = asyncio.gather(_pump(launcher.stdout, sinks[0]), _pump(launcher.stderr, sinks[1]), return_exceptions=True)
    try:
        yield report
    finally:
        if not report.done():
            writer.write(b"x")
        answer = {}
        with suppress(ConnectionError, ValueError):
            answer = json.loads(await report)
        writer.close()
        faults = await pumps
        await launcher.wait()
        if error := answer.pop("error", None):
            raise InputError(f"The proposer cannot be confined, so it was not started: {error}.")
        vars(ended).update(answer)
        for fault in filter(None, faults):
            raise fault


async def _pump(stream: asyncio.StreamReader, sink: Sink) -> None:
    try:
        while chunk := await stream.read(2**16):
            sink(chunk)
    finally:
        while await stream.read(2**16):  # After a full disk, the program must not block on its output.
            pass


def _rules(jail: Jail) -> dict[str, object]:
    hidden = [path.resolve() for path in (*jail.hidden, *always_hidden())]
    roots = [root for root in jail.readable if not any(root.is_relative_to(secret) for secret in hidden)]
    split = [root for root in roots if setup.holds_hidden(root, hidden)]
    proofs = [path for secret in hidden for path in (secret, secret / "test.jsonl") if os.path.isfile(path)]
    return {
        "folder": str(jail.folder),
        "scratch": str(jail.scratch),
        "readable": list(map(str, setup.without(roots, hidden))),
        "listable": list(map(str, (*split, setup.PACKAGE.parent))),  # Imports list the folders that they search.
        "unreadable": list(map(str, proofs)),
        "unwritable": list(map(str, jail.unwritable)),
        "watched": list(map(str, jail.watched)),
    }
