"""The macOS back end. It has never been run on macOS; the self-test decides."""

import math
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from momha.errors import HarnessError
from momha.sandbox import setup
from momha.sandbox.conversation import Conversation, Line, Watch
from momha.sandbox.protocol import Host, Learned, Limits, Outcome, Program, replaying
from momha.sandbox.worker.scratch import scratch_in

SANDBOX_EXEC = "/usr/bin/sandbox-exec"
_SYSTEM = ("/System/Library", "/System/Volumes/Preboot/Cryptexes", "/System/Cryptexes", "/private/var/db/dyld")
_HOMEBREW = ("/opt/homebrew/Cellar", "/opt/homebrew/opt", "/usr/local/Cellar", "/usr/local/opt")


@asynccontextmanager
async def start(root: Path, limits: Limits, hidden: list[Path]) -> AsyncIterator["FreshWorkers"]:
    """Yield the sandbox, which keeps no process between examples."""
    yield FreshWorkers(root, limits, hidden)


class FreshWorkers:
    """A sandbox that starts a process under `sandbox-exec` for each step."""

    def __init__(self, root: Path, limits: Limits, hidden: list[Path]) -> None:
        self._root, self._limits, self._hidden = root, limits, hidden
        python = [Path(sys.executable).resolve(), Path(sys.base_prefix).resolve() / "Resources"]
        self._programs = python  # A framework build hands over to the Python.app in its Resources.
        shared = [Path(sys.prefix, "pyvenv.cfg"), Path(sys.base_prefix, "Python"), *map(Path, _SYSTEM + _HOMEBREW)]
        self._readable = [*setup.library_roots(), setup.PACKAGE, *python, *(path.resolve() for path in shared)]

    @asynccontextmanager
    async def learn(self, program: Program, host: Host) -> AsyncIterator[Learned]:
        """Run a harness's `learn` once, to record its calls."""
        async with self.process(program, host) as (learning, _, _):
            pass
        yield _Relearning(self, program, learning, self._limits)

    @asynccontextmanager
    async def process(self, program: Program, host: Host) -> AsyncIterator[tuple[Outcome, Line, Watch]]:
        """Start a new process, and run `learn` in it."""
        limits = self._limits
        talk, theirs = socket.socketpair()
        with scratch_in(self._root) as scratch, talk:
            settings = {"cpu_seconds": math.ceil(limits.learn_seconds + limits.seconds)}
            wrapper = [SANDBOX_EXEC, *self._profile(Path(scratch))]
            child = await setup.start_worker(
                "single", theirs, settings, wrapper, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=scratch
            )
            try:
                with Line(talk) as line:
                    await line.started()
                    watch = _watch(child.pid, scratch, limits.learn_memory_mb)
                    line.stream(program.job_to_send())
                    learning = await Conversation(line, limits.for_learning(program.size), host, watch).hold()
                    yield learning, line, _watch(child.pid, scratch, _resident_mb(child.pid) + limits.memory_mb)
            finally:
                with suppress(ProcessLookupError):
                    child.kill()
                await child.wait()

    def _profile(self, scratch: Path) -> list[str]:
        """Return the options of `sandbox-exec`, in whose profile the last matching rule wins.

        Paths go in as parameters, so that no name is read as profile text.
        """
        paths: list[Path] = []

        def beneath(*folders: Path) -> str:
            first = len(paths)
            paths.extend(folders)
            return " ".join(f'(subpath (param "P{index}"))' for index in range(first, len(paths)))

        profile = f"""(version 1) (deny default)
            (allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.")
                (sysctl-name-prefix "kern.os") (sysctl-name "kern.hostname" "kern.version"))
            (allow file-read-metadata)
            (allow process-exec {beneath(*self._programs)})
            (allow file-read* file-map-executable (literal "/") {beneath(*self._readable)})
            (allow file-read-data (literal (param "P{len(paths)}")))"""
        paths.append(setup.PACKAGE.parent)
        profile += f"""
            (deny file-read-data {beneath(*self._hidden)})
            (allow file-read* file-write-data (literal "/dev/null"))
            (allow file-read* file-write* {beneath(scratch)})"""
        return ["-p", profile, *(part for index, path in enumerate(paths) for part in ("-D", f"P{index}={path}"))]


class _Relearning:
    """A harness that learns again in each example's process, from the recorded replies."""

    def __init__(self, workers: FreshWorkers, program: Program, learning: Outcome, limits: Limits) -> None:
        self._workers, self._program, self._limits = workers, program, limits
        self.learning = learning

    async def run(self, example: dict[str, Any], seed: int, host: Host) -> Outcome:
        if self.learning.failure:
            return Outcome(failure=self.learning.failure)
        async with self._workers.process(self._program, replaying(self.learning, host)) as (again, line, watch):
            if again.failure:
                return Outcome(failure=again.failure)
            line.send({"example": example, "seed": seed})
            return await Conversation(line, self._limits, host, watch).hold()


def _resident_mb(pid: int) -> int:
    report = subprocess.run(["/bin/ps", "-o", "rss=", "-p", str(pid)], capture_output=True, check=False)
    return int(report.stdout.strip() or 0) // 1024


def _watch(pid: int, scratch: str, most_mb: int) -> Watch:
    def watch() -> None:
        setup.check_scratch(scratch)
        if _resident_mb(pid) > most_mb:  # macOS does not enforce an address-space limit.
            raise HarnessError("memory", f"the harness's process grew past {most_mb} MB")

    return watch
