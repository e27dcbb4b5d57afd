"""One episode: an environment is started, the harness acts in it, and Harbor's verifier scores what is left."""

import asyncio
import json
import math
import shlex
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from momha.base.errors import HarnessError
from momha.tasks.kinds.terminal import harbor, host_variables, verifier_output
from momha.tasks.kinds.terminal.clock import Clock
from momha.tasks.task import TaskInfo, ToolInfo

_USUAL_SECONDS, _MOST_SECONDS = 120, 3600
_LONGEST_COMMAND = 60_000  # Linux takes 128 kB in one variable, and base64 adds a third.
_LONGEST_LINE = 2**22
_TEARDOWN_SECONDS = 120
SHELL = ToolInfo(
    name="shell",
    signature=f"(command, timeout={_USUAL_SECONDS})",
    description="Runs a command in a new bash on the task's machine, for at most `timeout` seconds. Gives "
    "{output, exit_code}. Of a long output, the first and last 50 kB are kept. Only in run().",
)


class BrokenError(Exception):
    """The episode gave no reward. The cause `machine` is never the agent's doing, and `refused` never passes."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


@dataclass(frozen=True)
class Verified:
    reward: float
    claimed: float  # What Harbor alone would give.
    signs: frozenset[str]  # Of tampering.
    restored: list[str]  # The tests' programs that the agent had changed.


@dataclass
class Episode:
    folder: Path
    process: asyncio.subprocess.Process
    log: IO[bytes]
    is_control: bool
    clock: Clock = field(default_factory=lambda: Clock(None))
    broken: BrokenError | None = None
    last_command: str | None = None

    async def ask(self, message: dict[str, Any] | bytes) -> dict[str, Any]:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(message if isinstance(message, bytes) else harbor.as_line(message))
        if not (said := await self.process.stdout.readline()).endswith(b"\n"):
            self.log.seek(0)
            raise BrokenError("machine", f"Harbor ended: {harbor.last_words(self.log.read())}")
        answer: dict[str, Any] = json.loads(said)
        if "refused" in answer:
            raise BrokenError("refused", answer["refused"])
        if output := answer.get("tests_output"):
            if answer["online"] and not answer.get("reward") and verifier_output.shows_failed_download(output):
                answer |= {"cause": "download", "error": "its tests could not download what they need"}
            ending = answer.get("cause") or f"reward-{answer['reward']:g}"
            await asyncio.to_thread(verifier_output.keep, self.folder, "control-" * self.is_control + ending, output)
        if "error" in answer:
            raise BrokenError(answer["cause"], answer["error"])
        return answer

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self._refuse_if_over()
        with self.clock.paused():
            yield

    async def shell(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        self.clock.run()
        self._refuse_if_over()
        asked = _checked(arguments)
        self.last_command = asked["command"]
        try:
            answer = await self.ask(asked | {"timeout": max(math.ceil(min(asked["timeout"], self.clock.left)), 1)})
        except BrokenError as error:
            self.broken, answer = error, {}
        self._refuse_if_over()
        return answer

    async def verify(self) -> Verified:
        if self.broken:
            raise self.broken
        answer = await self.ask({"finish": True})
        reward, signs = answer["reward"], frozenset(answer.get("signs", ()))
        return Verified(reward, answer.get("claimed", reward), signs, answer.get("restored", []))

    def _refuse_if_over(self) -> None:
        """A harness may catch these, but gets no more commands or replies."""
        if self.broken:
            raise HarnessError("machine", "the task's machine does not answer")
        if self.clock.left <= 0:
            raise HarnessError("time-limit", "the task's time limit has passed")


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
async def started(folder: Path, info: TaskInfo, is_control: bool = False) -> AsyncIterator[Episode]:
    """The bridge tears down when its input closes, as it also does when this process is killed."""
    environment, keeps = info.resources["environment"], "processes" in info.resources
    command, job = harbor.bridge(environment, job="episode", task=str(folder), keep_processes=keeps)
    with tempfile.TemporaryFile() as log:
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=log,
            env=host_variables.for_harbor(environment),
            limit=_LONGEST_LINE,
            start_new_session=True,  # Ctrl-C must not cut the teardown short.
        )
        try:
            episode = Episode(folder, process, log, is_control)
            episode.clock = Clock((await episode.ask(job))["seconds"])
            yield episode
        finally:
            assert process.stdin
            process.stdin.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), _TEARDOWN_SECONDS)
