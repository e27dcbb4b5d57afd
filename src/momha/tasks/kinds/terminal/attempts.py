"""One example's score, and who owns an episode that gives none."""

import asyncio
from pathlib import Path

from momha.base.errors import InputError, StoppedError
from momha.sandbox.outcome import Outcome
from momha.tasks.files.harbor_tasks import task_digest
from momha.tasks.kinds.kind import Act, Grade
from momha.tasks.kinds.terminal import host_variables, verifier_output
from momha.tasks.kinds.terminal.episodes import BrokenError, Verified, started
from momha.tasks.task import Row, TaskInfo

_ATTEMPTS, _PAUSE_SECONDS = 3, 1
_HUNG, _WRECKED = "tests-timed-out", "broke-environment"
_WITHOUT_IT = (
    "To go on without this task, move it out of its folder and start a new run. Replies are cached, so only what "
    "differs is paid for again."
)


async def play(row: Row, info: TaskInfo, act: Act) -> tuple[Outcome, Grade]:
    folder = Path(row.reference["folder"])
    if await asyncio.to_thread(task_digest, folder) != row.reference["digest"]:
        raise InputError(f"The task {folder} has changed or gone since this run began. Restore it, or start a new run.")
    await asyncio.to_thread(host_variables.refuse_requests, folder)
    causes: list[str] = []
    outcome, grade = await _attempt(folder, info, act, causes)
    if causes:
        outcome.notes.append(
            {"attempts": len(causes) + (grade.fault not in (_HUNG, _WRECKED)), "lost_attempts": causes}
        )
    return outcome, grade


async def _attempt(folder: Path, info: TaskInfo, act: Act, causes: list[str]) -> tuple[Outcome, Grade]:
    """What the harness left is verified even if it failed, as Harbor does for an agent that runs out of time."""
    suspected: list[tuple[str, str]] = []
    for attempt in range(_ATTEMPTS):
        await asyncio.sleep(attempt * _PAUSE_SECONDS)
        outcome = last_command = None
        try:
            async with started(folder, info) as episode:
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
        f"Any output of its tests is in {verifier_output.folder()}. {_WITHOUT_IT}"
    )


async def _grade(verified: Verified, is_late: bool, folder: Path, info: TaskInfo) -> Grade:
    """A sign of tampering that a control shows too is how the task's own tests work."""
    reward = verified.reward
    if verified.claimed > reward:
        if not verified.signs <= (await _control(folder, info)).signs:
            return Grade(reward, "forged-reward")
        reward = verified.claimed
    return Grade(reward, "time-limit" if is_late else None)


async def _control(folder: Path, info: TaskInfo) -> Verified:
    """An episode without the agent."""
    async with started(folder, info, is_control=True) as episode:
        await episode.ask({"command": "true", "timeout": 60})
        return await episode.verify()


async def _is_sound(folder: Path, info: TaskInfo) -> bool:
    """Whether, without the agent, a machine runs a command and the tests give a reward."""
    try:
        await _control(folder, info)
    except BrokenError:
        return False
    return True
