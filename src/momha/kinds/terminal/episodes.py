"""One example's episode: an environment is started, the harness acts in it, and Harbor's verifier scores what is left.

An episode that gives no score is tried again, and a control without the agent tells whose fault it was.
"""

import asyncio
import json
import math
import re
import shlex
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

from momha.base.files import cache_folder, write_text
from momha.data.files.harbor_tasks import task_digest
from momha.data.task import Row, TaskInfo, ToolInfo
from momha.errors import HarnessError, InputError, StoppedError
from momha.kinds.base import Act, Grade
from momha.kinds.terminal import harbor
from momha.sandbox.protocol import Outcome

_ATTEMPTS, _PAUSE_SECONDS = 3, 1
_HUNG, _WRECKED = "tests-timed-out", "broke-environment"
_WITHOUT_IT = (
    "To go on without this task, move it out of its folder and start a new run. Replies are cached, so only what "
    "differs is paid for again."
)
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
_MOST_FILES = 1000
_DOWNLOAD_FAILED = re.compile(
    r"^(?:E: Failed to fetch |W: Failed to fetch |curl: \((?:5|6|7|18|28|35|52|56)\) |curl: \(22\) .*(?:429|5\d\d)"
    r"|wget: unable to resolve host|fatal: unable to access 'http|npm (?:ERR!|error) (?:network|code EAI_AGAIN)"
    r"|WARNING: Retrying \(Retry\(total=0|ERROR: Could not install packages .*HTTPS?ConnectionPool"
    r"|pip\._vendor\.urllib3\.exceptions\.|(?:error:|\s*\u00d7) (?:Failed to (?:download|fetch)|Request failed after))",
    re.MULTILINE,
)
_TESTS_RAN = re.compile(r"\b\d+ (?:passed|failed)\b|^Ran \d+ tests?\b", re.MULTILINE)


async def play(row: Row, info: TaskInfo, act: Act) -> tuple[Outcome, Grade]:
    """Return the outcome and the grade of one terminal task."""
    folder = Path(row.reference["folder"])
    if await asyncio.to_thread(task_digest, folder) != row.reference["digest"]:
        raise InputError(f"The task {folder} has changed or gone since this run began. Restore it, or start a new run.")
    await asyncio.to_thread(harbor.refuse_requests, folder)
    causes: list[str] = []
    outcome, grade = await _attempt(folder, info, act, causes)
    if causes:
        outcome.notes.append(
            {"attempts": len(causes) + (grade.fault not in (_HUNG, _WRECKED)), "lost_attempts": causes}
        )
    return outcome, grade


class BrokenError(Exception):
    """The episode gave no reward. The cause `machine` is never the agent's doing, and `refused` never passes."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


@dataclass(frozen=True)
class Verified:
    """What the task's tests found."""

    reward: float
    claimed: float  # What Harbor alone would give.
    signs: frozenset[str]  # Of tampering.
    restored: list[str]  # The tests' programs that the agent had changed.


class Clock:
    """A task's time limit, from the harness's first call.

    Waits do not count, so no provider or cache changes a score.
    """

    def __init__(self, seconds: float | None) -> None:
        self._left = math.inf if seconds is None else seconds
        self._since: float | None = None
        self._waits = 0

    @property
    def left(self) -> float:
        """Return the seconds that are left."""
        return self._left - (0 if self._since is None else time.monotonic() - self._since)

    def run(self) -> None:
        """Start it, unless it is running or paused."""
        if self._since is None and not self._waits:
            self._since = time.monotonic()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop it for the block."""
        self._left, self._since = self.left, None
        self._waits += 1
        try:
            yield
        finally:
            self._waits -= 1
            self.run()


@dataclass
class Episode:
    """A running environment, behind the bridge's process."""

    folder: Path
    process: asyncio.subprocess.Process
    log: IO[bytes]
    is_control: bool
    clock: Clock = field(default_factory=lambda: Clock(None))
    broken: BrokenError | None = None
    last_command: str | None = None

    async def ask(self, message: dict[str, Any] | bytes) -> dict[str, Any]:
        """Send the bridge one message, and return its answer."""
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(message if isinstance(message, bytes) else harbor.as_line(message))
        if not (said := await self.process.stdout.readline()).endswith(b"\n"):
            self.log.seek(0)
            raise BrokenError("machine", f"Harbor ended: {harbor.last_words(self.log.read())}")
        answer: dict[str, Any] = json.loads(said)
        if "refused" in answer:
            raise BrokenError("refused", answer["refused"])
        if output := answer.get("tests_output"):
            if answer["online"] and not answer.get("reward") and shows_failed_download(output):
                answer |= {"cause": "download", "error": "its tests could not download what they need"}
            ending = answer.get("cause") or f"reward-{answer['reward']:g}"
            if self.is_control:
                ending = f"control-{ending}"
            await asyncio.to_thread(keep_output, self.folder, ending, output)
        if "error" in answer:
            raise BrokenError(answer["cause"], answer["error"])
        return answer

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Stop the clock while the harness waits for a model or a tool."""
        self._refuse_if_over()
        with self.clock.paused():
            yield

    async def shell(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Run one of the harness's commands."""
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
        """Run the task's tests."""
        if self.broken:
            raise self.broken
        answer = await self.ask({"finish": True})
        reward, signs = answer["reward"], frozenset(answer.get("signs", ()))
        return Verified(reward, answer.get("claimed", reward), signs, answer.get("restored", []))

    def _refuse_if_over(self) -> None:
        """Raise if the episode has ended. A harness may catch that, but gets no more commands or replies."""
        if self.broken:
            raise HarnessError("machine", "the task's machine does not answer")
        if self.clock.left <= 0:
            raise HarnessError("time-limit", "the task's time limit has passed")


def shows_failed_download(output: str) -> bool:
    """Return whether the tests' output shows that they never ran for want of a download."""
    return bool(_DOWNLOAD_FAILED.search(output)) and not _TESTS_RAN.search(output)


async def _attempt(folder: Path, info: TaskInfo, act: Act, causes: list[str]) -> tuple[Outcome, Grade]:
    """Try until there is a score. What a failed harness left is verified too, as Harbor does for a late agent."""
    suspected: list[tuple[str, str]] = []
    for attempt in range(_ATTEMPTS):
        await asyncio.sleep(attempt * _PAUSE_SECONDS)
        outcome = last_command = None
        try:
            async with _started(folder, info) as episode:
                outcome = await act(episode.shell, episode.waiting)
                last_command, is_late = episode.last_command, episode.clock.left <= 0
                verified = await episode.verify()
            if verified.restored:
                outcome.notes.append({"restored_programs": verified.restored})
            return outcome, await _grade(verified, is_late, folder, info)
        except BrokenError as error:
            broken = error
        if broken.cause == "refused":
            raise InputError(f"{broken} {_WITHOUT_IT}")
        causes.append(broken.cause)
        # A control after each failure, so that an outage which merely ends is not taken for the agent's doing.
        if outcome is None or last_command is None or broken.cause == "machine" or not await _is_sound(folder, info):
            continue
        if broken.cause == _HUNG:  # Another attempt would be a second chance, which no wrong solution gets.
            return outcome, Grade(0, _HUNG)
        suspected.append((broken.cause, last_command if broken.cause == "command" else ""))
        # Else one agent that wrecks its machine would stop the search at every resume.
        if suspected.count(suspected[0]) == _ATTEMPTS:
            return outcome, Grade(0, _WRECKED)
    raise StoppedError(
        f"The task {folder} gave no score in {_ATTEMPTS} attempts: {broken}\n"
        f"Any output of its tests is in {output_folder()}. {_WITHOUT_IT}"
    )


async def _grade(verified: Verified, is_late: bool, folder: Path, info: TaskInfo) -> Grade:
    """Return the grade for a reward. A sign of tampering that a control shows too is how the task's own tests work."""
    reward = verified.reward
    if verified.claimed > reward:
        if not verified.signs <= (await _control(folder, info)).signs:
            return Grade(reward, "forged-reward")
        reward = verified.claimed
    return Grade(reward, "time-limit" if is_late else None)


async def _control(folder: Path, info: TaskInfo) -> Verified:
    """Run an episode without the agent."""
    async with _started(folder, info, is_control=True) as episode:
        await episode.ask({"command": "true", "timeout": 60})
        return await episode.verify()


async def _is_sound(folder: Path, info: TaskInfo) -> bool:
    """Return whether, without the agent, a machine runs a command and the tests give a reward."""
    try:
        await _control(folder, info)
    except BrokenError:
        return False
    return True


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
async def _started(folder: Path, info: TaskInfo, is_control: bool = False) -> AsyncIterator[Episode]:
    """Start an episode. The bridge tears down when its input closes, as it also does when this process is killed."""
    environment, keeps = info.resources["environment"], "processes" in info.resources
    command, job = harbor.bridge(environment, job="episode", task=str(folder), keep_processes=keeps)
    with tempfile.TemporaryFile() as log:
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=log,
            env=harbor.for_harbor(environment),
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


def output_folder() -> Path:
    return cache_folder() / "verifier"


def keep_output(task: Path, ending: str, output: str) -> None:
    """Keep what the tests printed, in the cache, which no proposer reads. The oldest files make room."""
    with suppress(OSError):
        output_folder().mkdir(exist_ok=True)
        name = f"{datetime.now(UTC):%Y%m%d-%H%M%S.%f}-{task.name[:50]}-{ending}.log"
        write_text(output_folder() / name, output)
        for old in sorted(output_folder().glob("[!.]*.log"))[:-_MOST_FILES]:
            old.unlink(missing_ok=True)
