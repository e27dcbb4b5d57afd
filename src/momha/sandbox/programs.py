"""Confining an outside program, and working out what it needs to read.

Unlike a harness, it may start programs and use the network.
"""

import asyncio
import json
import os
import re
import shlex
import shutil
import socket
import sys
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from momha.errors import InputError
from momha.sandbox import setup
from momha.sandbox.host import always_hidden

Sink = Callable[[bytes], None]
# Not all of /usr, and not /opt: containers keep the user's own project there.
_PARTS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "share", "include", "etc")
_SYSTEM = (
    *(f"{prefix}/{part}" for prefix in ("", "/usr", "/usr/local") for part in _PARTS),
    *(
        "/proc",
        "/sys/devices/system/cpu",
        "/sys/fs/cgroup",
        "/etc/resolv.conf",
        "/var/lib/ca-certificates",
        "/nix/store",
    ),
)
_BESIDE_BIN = ("lib", "lib64", "libexec", "pyvenv.cfg", "ssl/cacert.pem", "ssl/cert.pem")
_LONGEST_CHAIN = 4


@dataclass(frozen=True)
class Jail:
    """What a program may touch. It writes only in `folder` and `scratch`, and `hidden` wins over `readable`."""

    folder: Path
    scratch: Path
    readable: set[Path]
    hidden: list[Path]
    unwritable: list[Path]  # Tried before the program starts, as the hidden files are.
    watched: list[Path]


@dataclass
class Ended:
    """How a program ended, and which of the watched files it opened."""

    status: int | None = None  # None if it was stopped.
    opened: list[str] = field(default_factory=list)
    all_opened: bool = True


def check_platform() -> None:
    """Raise an InputError where outside programs cannot be confined."""
    if sys.platform != "linux":
        raise InputError("Outside programs can be confined only on Linux. Use --proposer agent or none.")


@asynccontextmanager
async def started(
    line: str, environment: dict[str, str], stdin: Path, jail: Jail, sinks: tuple[Sink, Sink], ended: Ended
) -> AsyncIterator[asyncio.Task[bytes]]:
    """Start a shell line confined, and yield a task to wait for, not to cancel.

    On exit every process is gone, and `ended` is filled in.
    """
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


def words(line: str) -> list[str]:
    """Return the words of a shell line."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        return list(lexer)
    except ValueError:
        return line.split()


def named_files(text: str) -> list[Path]:
    """Return the files that a text names by their whole paths. Not folders: they may hold a copy of the data."""
    names = {*words(text), *re.findall(r"(?<![\w.~])~?/[^\s'\";|&<>(),]+", text)}
    paths = (os.path.expanduser(name) for name in names)
    return [Path(path) for path in paths if os.path.isabs(path) and os.path.isfile(path)]


def roots(line: str, search_path: str, files: list[Path]) -> set[Path]:
    """Return what a line needs to read: the system, the installed programs, and these files with their installs."""
    on_path = [Path(folder) for folder in search_path.split(os.pathsep) if os.path.isabs(folder)]
    programs = [path for word in words(line) if "/" not in word and (path := shutil.which(word, path=search_path))]
    found = [*map(Path, _SYSTEM), *setup.library_roots(), setup.PACKAGE]
    found += [part for folder in on_path if folder.name in ("bin", "sbin", "shims") for part in _install(folder)]
    for file in (Path(sys.executable), *map(Path, programs), *files):
        found += _needs(file, _LONGEST_CHAIN)
    real = {Path(os.path.realpath(path)) for path in found if os.path.exists(path)}
    return real - {Path.home().resolve(), *Path.home().resolve().parents}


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


def _install(folder: Path) -> list[Path]:
    if folder.name == "shims":  # A version manager, such as pyenv or asdf.
        return [folder.parent]
    return [folder, *(folder.parent / name for name in _BESIDE_BIN)]


def _needs(file: Path, depth: int) -> Iterator[Path]:
    """Yield a file, the install that it belongs to, and its interpreter."""
    for place in {file, file.resolve()}:
        yield place
        yield from [folder for folder in place.parents if folder.name == "node_modules"][-1:]
        if place.parent.name == "bin":
            yield from _install(place.parent)
    with suppress(OSError), file.open("rb") as opened:
        if depth and (interpreter := re.match(rb"#!\s*(/\S+)", opened.read(300))):
            yield from _needs(Path(os.fsdecode(interpreter[1])), depth - 1)
