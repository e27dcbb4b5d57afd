# mypy: disable-error-code="import-not-found, misc"
"""The Harbor agent that runs the harness's commands."""

import asyncio
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harbor.agents.base import BaseAgent
from harbor.models.task.verifier_mode import resolve_task_verifier_mode

from . import commands
from .programs import Programs, names_to_keep
from .scripts import SPARE_SECONDS, script


def _fault(cause: str, error: Exception) -> dict[str, str]:
    """Describe a failure of the machine. Our scripts end by themselves, so a back end that times out is overloaded."""
    is_slow = "timeout" in type(error).__name__.lower() or "timed out" in str(error)
    message = f"its environment failed: {type(error).__name__}: {error!s:.500}"
    return {"cause": "machine" if is_slow else cause, "error": message}


class Relay(BaseAgent):
    """A Harbor agent that carries out the commands of momha's harness."""

    began = False
    fault: dict[str, str] | None = None
    restored: tuple[str, ...] = ()  # The tests' programs that the agent had changed.
    has_other_programs = False  # Some could not be restored.

    @staticmethod
    def name() -> str:
        """Return the agent's name."""
        return "momha"

    def version(self) -> str:
        """Return the agent's version."""
        return "1"

    def connect(
        self,
        asked: asyncio.Queue[dict[str, Any]],
        send: Callable[..., None],
        keep_processes: bool,
        task: Any,
        scratch: Path,
    ) -> None:
        """Take the channels to momha."""
        self._asked, self._send, self._keep_processes = asked, send, keep_processes
        self._task, self._scratch = task, scratch

    async def setup(self, environment: Any) -> None:
        """Note the state of the machine before the harness acts."""
        done = await environment.exec(script("before.sh"), timeout_sec=SPARE_SECONDS, user="root")
        if done.return_code:
            raise RuntimeError(f"it needs bash, timeout, base64 and /proc: {done.stderr or done.stdout}")
        self._since, *self._emptied = done.stdout.strip().splitlines()[-1].split()
        self._programs = None
        if resolve_task_verifier_mode(self._task.config).value == "shared":
            names = names_to_keep(self._task.paths.test_path.read_text(errors="replace"), self._task.instruction)
            self._programs = await Programs.saved(environment, names, self._scratch / "programs.tar")

    async def run(self, instruction: str, environment: Any, context: Any) -> None:
        """Run the harness's commands until it is done."""
        self.began = True
        self._send({"seconds": self._task.config.agent.timeout_sec})
        while "command" in (asked := await self._asked.get()):
            try:
                self._send(await self._execute(environment, asked["command"], asked["timeout"]))
            except Exception as error:  # noqa: BLE001  Each back end has errors of its own.
                self.fault = _fault("command", error)
                self._send(self.fault)

    async def _execute(self, environment: Any, command: str, seconds: int) -> dict[str, Any]:
        mark = f"momha-{secrets.token_hex(8)}:"
        variables = commands.packed(command, seconds, mark)
        done = await environment.exec(commands.LAUNCH, env=variables, timeout_sec=seconds + SPARE_SECONDS)
        printed = f"{done.stdout or ''}{done.stderr or ''}"
        if (result := commands.result(printed, done.return_code, seconds, mark)) is None:
            raise RuntimeError(f"status {done.return_code}: {printed.rpartition(mark)[2].strip()[-300:]}")
        return result

    async def clear_away(self, environment: Any) -> None:
        """Undo, before the tests, whatever the agent left that could sway them."""
        if self.fault:
            return
        command = script("after.sh", "" if self._keep_processes else self._since, *self._emptied)
        try:
            if self._programs and (changed := await self._programs.changed()):
                self.restored = tuple(program.name for program in changed)
                await self._clear(environment, command)  # No process may undo the restoring.
                await self._programs.restore(changed)
            is_clear = await self._clear(environment, command)
            self.has_other_programs = bool(self._programs and await self._programs.changed())
        except Exception as error:  # noqa: BLE001
            self.fault = _fault("clearing", error)
        else:
            if not is_clear:
                self.fault = {"cause": "clearing", "error": "it could not be cleared for the tests"}

    async def _clear(self, environment: Any, command: str) -> bool:
        return not (await environment.exec(command, cwd="/", timeout_sec=SPARE_SECONDS, user="root")).return_code
