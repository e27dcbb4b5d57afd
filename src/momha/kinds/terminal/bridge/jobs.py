# mypy: disable-error-code="import-not-found, misc"
"""The bridge's two jobs: checking tasks, and one episode."""

import asyncio
import json
import os
import signal
import subprocess
import tempfile
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from harbor.environments.factory import EnvironmentFactory
from harbor.models.environment_type import EnvironmentType
from harbor.models.task.task import Task
from harbor.models.trial.config import AgentConfig, EnvironmentConfig, TaskConfig, TrialConfig, VerifierConfig
from harbor.trial.hooks import TrialEvent
from harbor.trial.trial import Trial

from . import RefusedError
from .host_access import refuse_access
from .relay import Relay

Message = dict[str, Any]
_NEVER = 10**8  # Seconds. momha keeps the agent's clock, as only it knows when the model is being waited for.
_KEPT_OUTPUT = 100_000


def main() -> None:
    """Read a job, and carry it out."""
    # Harbor and the programs that it starts must neither read nor write our lines.
    incoming, outgoing = os.fdopen(os.dup(0), "rb", buffering=0), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def send(message: Message) -> None:
        with suppress(BrokenPipeError):
            outgoing.write(json.dumps(message).encode() + b"\n")
            outgoing.flush()

    async def serve() -> None:
        lines = asyncio.StreamReader(limit=2**24)
        await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), incoming)
        job = json.loads(await lines.readline())
        try:
            send(_check(job) if job["job"] == "check" else await _until_closed(job, lines, send))
        except RefusedError as error:
            send({"refused": str(error)})

    with suppress(asyncio.CancelledError):
        asyncio.run(serve())


def _environment(job: Message) -> Any:
    if job["root"]:
        return EnvironmentConfig(import_path=f"{__package__}.bubblewrap:Bubblewrap", kwargs={"root": job["root"]})
    if job["environment"] not in (known := [each.value for each in EnvironmentType]):
        raise RefusedError(f"Unknown environment {job['environment']!r}. Known: bubblewrap, {', '.join(known)}.")
    return EnvironmentConfig(type=job["environment"])


def _refuse_unless_trusted(folder: Path, job: Message) -> None:
    if not any(folder.resolve().is_relative_to(trusted) for trusted in job["trusted"]):
        refuse_access(folder)


def _check(job: Message) -> Message:
    environment = _environment(job)
    try:
        EnvironmentFactory.run_preflight(environment.type, environment.import_path, environment.kwargs)
    except (Exception, SystemExit) as error:
        other = " Without Docker, try --environment bubblewrap." * (job["environment"] == "docker")
        raise RefusedError(f"The environment {job['environment']} is not ready: {error}{other}") from error
    for folder in job["tasks"]:
        _refuse_unless_trusted(Path(folder), job)
        try:
            task = Task(folder)
        except Exception as error:
            raise RefusedError(f"{folder} is not a Harbor task: {' '.join(str(error).split()):.500}") from error
        if task.has_steps:
            raise RefusedError(f"{folder} has several steps, which is not supported.")
        if job["root"]:
            from .image import check_task

            check_task(task, Path(job["root"]))
    return {"version": version("harbor")}


async def _until_closed(job: Message, lines: asyncio.StreamReader, send: Any) -> Message:
    """Run a job until momha hangs up. Cancelling a trial makes Harbor tear its environment down."""
    asked: asyncio.Queue[Message] = asyncio.Queue()
    scratch = tempfile.mkdtemp(prefix="momha-episode-")
    episode = asyncio.create_task(_episode(job, Path(scratch), asked, send))

    def stop() -> None:
        if not episode.cancelling():
            episode.cancel()

    async def listen() -> None:
        try:
            async for line in lines:
                asked.put_nowait(json.loads(line))
        finally:
            stop()

    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    listening = asyncio.create_task(listen())
    try:
        return await episode
    finally:
        listening.cancel()
        if others := asyncio.all_tasks() - {asyncio.current_task()}:  # Harbor shields a teardown that has begun.
            await asyncio.wait(others, timeout=100)
        # These two follow no link that the agent left, and cope with any depth.
        subprocess.run(["chmod", "-R", "u+rwX", scratch])
        subprocess.run(["rm", "-rf", scratch])


async def _episode(job: Message, scratch: Path, asked: asyncio.Queue[Message], send: Any) -> Message:
    """Run one trial. What may quote the tests leaves this function only as `tests_output`."""
    _refuse_unless_trusted(Path(job["task"]), job)
    config = TrialConfig(
        task=TaskConfig(path=job["task"]),
        trials_dir=scratch,
        agent=AgentConfig(import_path=Relay.import_path(), override_timeout_sec=_NEVER),
        environment=_environment(job),
        verifier=VerifierConfig(import_path=f"{__package__}.verifier:WatchfulVerifier"),
    )
    trial = await Trial.create(config)
    relay = trial.agent
    relay.connect(asked, send, job["keep_processes"], trial.task, scratch)
    trial.add_hook(TrialEvent.AGENT_END, lambda _: relay.clear_away(trial.agent_environment))
    result = await trial.run()
    failure = result.exception_info
    if failure and failure.exception_type == RefusedError.__name__:
        raise RefusedError(failure.exception_message)
    if failure and not relay.began:
        return {"cause": "machine", "error": f"its environment did not start: {failure.exception_message:.1000}"}
    if relay.fault:
        return dict(relay.fault)
    settings = trial.task.config
    network = settings.verifier.network_mode or (settings.verifier.environment or settings.environment).network_mode
    tests = {"tests_output": _end_of(trial.paths.test_stdout_path), "online": network != "no-network"}
    if result.verifier_result:
        found = result.verifier_result.rewards
        signs = [sign for sign in found if sign not in ("reward", "claimed")]
        if relay.has_other_programs:
            found, signs = found | {"reward": 0}, [*signs, "programs-changed"]
        return tests | {
            "reward": found["reward"],
            "claimed": found["claimed"],
            "signs": signs,
            "restored": relay.restored,
        }
    kind = failure.exception_type if failure else ""
    cause = {"VerifierTimeoutError": "tests-timed-out", "EnvironmentStartTimeoutError": "machine"}.get(
        kind, "no-reward"
    )
    return tests | {"cause": cause, "error": f"its verifier gave no reward ({kind})"}


def _end_of(path: Path) -> str:
    """Return the end of a plain file. Code under test could have left a link or a pipe there."""
    with suppress(OSError):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                file.seek(max(path.stat().st_size - _KEPT_OUTPUT, 0))
                return file.read(_KEPT_OUTPUT).decode(errors="replace")
    return ""
