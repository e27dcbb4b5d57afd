# mypy: disable-error-code="import-not-found, misc"
"""The Harbor agent that runs the harness's commands."""

import asyncio
import secrets
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harbor.agents.base import BaseAgent

from . import commands

_SPARE_SECONDS = 60


def _script(name: str, *arguments: object) -> str:
    text = Path(__file__).with_name(name).read_text()
    return shlex.join(["bash", "-c", text, "bash", *map(str, arguments)])


def _fault(cause: str, error: Exception) -> dict[str, str]:
    """Our scripts end by themselves, so a back end that times out is overloaded."""
    is_slow = "timeout" in type(error).__name__.lower() or "timed out" in str(error)
    message = f"its environment failed: {type(error).__name__}: {error!s:.500}"
    return {"cause": "machine" if is_slow else cause, "error": message}


class Relay(BaseAgent):
    began = False
    fault: dict[str, str] | None = None

    @staticmethod
    def name() -> str:
        return "momha"

    def version(self) -> str:
        return "1"

    def connect(
        self,
        asked: asyncio.Queue[dict[str, Any]],
        send: Callable[..., None],
        keep_processes: bool,
        seconds: float | None,
    ) -> None:
        self._asked, self._send, self._keep_processes, self._seconds = asked, send, keep_processes, seconds

    async def setup(self, environment: Any) -> None:
        done = await environment.exec(_script("before.sh"), timeout_sec=_SPARE_SECONDS, user="root")
        if done.return_code:
            raise RuntimeError(f"it needs bash, timeout, base64 and /proc: {done.stderr or done.stdout}")
        self._since, *self._emptied = done.stdout.strip().splitlines()[-1].split()

    async def run(self, instruction: str, environment: Any, context: Any) -> None:
        self.began = True
        self._send({"seconds": self._seconds})
        while "command" in (asked := await self._asked.get()):
            try:
                self._send(await self._execute(environment, asked["command"], asked["timeout"]))
            except Exception as error:  # noqa: BLE001  Each back end has errors of its own.
                self.fault = _fault("command", error)
                self._send(self.fault)

    async def _execute(self, environment: Any, command: str, seconds: int) -> dict[str, Any]:
        mark = f"momha-{secrets.token_hex(8)}:"
        variables = commands.packed(command, seconds, mark)
        done = await environment.exec(commands.LAUNCH, env=variables, timeout_sec=seconds + _SPARE_SECONDS)
        printed = f"{done.stdout or ''}{done.stderr or ''}"
        if (result := commands.result(printed, done.return_code, seconds, mark)) is None:
            raise RuntimeError(f"status {done.return_code}: {printed.rpartition(mark)[2].strip()[-300:]}")
        return result

    async def clear_away(self, environment: Any) -> None:
        """Between the agent and the tests."""
        if self.fault:
            return
        command = _script("after.sh", "" if self._keep_processes else self._since, *self._emptied)
        try:
            done = await environment.exec(command, cwd="/", timeout_sec=_SPARE_SECONDS, user="root")
        except Exception as error:  # noqa: BLE001
            self.fault = _fault("clearing", error)
        else:
            if done.return_code:
                self.fault = {"cause": "clearing", "error": "it could not be cleared for the tests"}
