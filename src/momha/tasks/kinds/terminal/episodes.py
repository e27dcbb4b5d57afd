"""One example: an environment is started, the harness acts in it, and Harbor's verifier scores what is left."""

import asyncio
import json
import shlex
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from momha.base.errors import HarnessError, InputError, StoppedError
from momha.sandbox.outcome import Outcome
from momha.tasks.files.harbor_tasks import task_digest
from momha.tasks.kinds.kind import Act, Grade
from momha.tasks.kinds.terminal import harbor
from momha.tasks.task import Row, TaskInfo, ToolInfo

_USUAL_SECONDS, _MOST_SECONDS = 120, 3600
_LONGEST_COMMAND = 60_000  # Linux takes 128 kB in one argument, and a back end may quote it once more.
_LONGEST_LINE = 2**22
_ATTEMPTS, _PAUSE_SECONDS, _TEARDOWN_SECONDS = 3, 1, 120
SHELL = ToolInfo(
    name="shell",
    signature=f"(command, timeout={_USUAL_SECONDS})",
    description="Runs a command in a new bash on the task's machine, for at most `timeout` seconds. Gives "
    "{output, exit_code}. Of a long output, the first and last 50 kB are kept. Only in run().",
)


class _BrokenError(Exception):
    """The episode gave no reward."""


@dataclass
class _Episode:
    process: asyncio.subprocess.Process
    log: IO[bytes]
    ending: dict[str, Any] | None = None
    commands: int = 0

    async def ask(self, line: bytes) -> dict[str, Any]:
        """Any answer may be the last one: the time limit does not wait for the harness."""
        assert self.process.stdin and self.process.stdout
        if self.ending is None:
            self.process.stdin.write(line)
            if not (said := await self.process.stdout.readline()).endswith(b"\n"):
                self.log.seek(0)
                raise _BrokenError(f"Harbor ended: {harbor.last_words(self.log.read())}")
            answer: dict[str, Any] = json.loads(said)
            if "refused" in answer:
                raise InputError(answer["refused"])
            if "error" in answer:
                raise _BrokenError(answer["error"])
            if "reward" not in answer:
                return answer
            self.ending = answer
        return self.ending

    async def shell(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        line = harbor.as_line(_checked(arguments))
        self.commands += 1
        answer = await self.ask(line)
        if self.ending:
            raise HarnessError("time-limit", "the task's time limit has passed")
        return answer

    async def verify(self) -> Grade:
        ending = await self.ask(harbor.as_line({"finish": True}))
        return Grade(ending["reward"], "time-limit" if ending["out_of_time"] else None)


def _checked(arguments: dict[str, Any]) -> dict[str, Any]:
    command, seconds = arguments.get("command"), arguments.get("timeout", _USUAL_SECONDS)
    if not isinstance(command, str) or "\0" in command or arguments.keys() - {"command", "timeout"}:
        raise HarnessError("tool", f"call it as shell{SHELL.signature}, with the command as text")
    command = command.encode(errors="replace").decode()
    if len(shlex.quote(command).encode()) > _LONGEST_COMMAND:
        raise HarnessError("tool", f"the command is over {_LONGEST_COMMAND:,} bytes; split it")
    if not isinstance(seconds, int | float) or not seconds > 0:
        raise HarnessError("tool", "timeout is a number of seconds above 0")
    return {"command": command, "timeout": round(min(max(seconds, 1), _MOST_SECONDS))}


@asynccontextmanager
async def _started(folder: Path, info: TaskInfo) -> AsyncIterator[_Episode]:
    """The bridge tears down when its input closes, as it also does when this process is killed."""
    environment, keeps = info.resources["environment"], "processes" in info.resources
    command, job = harbor.bridge(environment, job="episode", task=str(folder), keep_processes=keeps)
    with tempfile.TemporaryFile() as log:
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=log,
            env=harbor.variables(environment),
            limit=_LONGEST_LINE,
            start_new_session=True,  # Ctrl-C must not cut the teardown short.
        )
        try:
            episode = _Episode(process, log)
            await episode.ask(job)
            yield episode
        finally:
            assert process.stdin
            process.stdin.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), _TEARDOWN_SECONDS)


async def play(row: Row, info: TaskInfo, act: Act) -> tuple[Outcome, Grade]:
    """What the harness left is verified even if it failed, as Harbor does for an agent that runs out of time."""
    folder = Path(row.reference["folder"])
    if await asyncio.to_thread(task_digest, folder) != row.reference["digest"]:
        raise InputError(f"The task {folder} has changed or gone since this run began. Restore it, or start a new run.")
    spoiled: list[Outcome] = []
    for attempt in range(_ATTEMPTS):
        await asyncio.sleep(attempt * _PAUSE_SECONDS)
        try:
            async with _started(folder, info) as episode:
                outcome = await act(episode.shell)
                spoiled += [outcome] * bool(episode.commands)
                return outcome, await episode.verify()
        except _BrokenError as error:
            cause = str(error)
    # Else one agent that wrecks its machine, or makes the tests hang, would stop the search at every resume.
    if len(spoiled) == _ATTEMPTS and await _verifies_untouched(folder, info):
        return spoiled[-1], Grade(0, "broke-environment")
    raise StoppedError(f"The task {folder} gave no score in {_ATTEMPTS} attempts: {cause}")


async def _verifies_untouched(folder: Path, info: TaskInfo) -> bool:
    try:
        async with _started(folder, info) as episode:
            await episode.verify()
    except _BrokenError:
        return False
    return True
