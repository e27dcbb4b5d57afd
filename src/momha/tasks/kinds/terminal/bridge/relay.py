# mypy: disable-error-code="import-not-found, misc"
"""The Harbor agent that runs the harness's commands."""

import asyncio
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harbor.agents.base import BaseAgent

_TIMED_OUT, _SPARE_SECONDS = 124, 60
_HALF_OUTPUT = 50_000


def _script(name: str, *arguments: object) -> str:
    text = Path(__file__).with_name(name).read_text()
    return shlex.join(["bash", "-c", text, "bash", *map(str, arguments)])


class Relay(BaseAgent):
    began = False
    fault: str | None = None

    @staticmethod
    def name() -> str:
        return "momha"

    def version(self) -> str:
        return "1"

    def connect(self, asked: asyncio.Queue[dict[str, Any]], send: Callable[..., None], keep_processes: bool) -> None:
        self._asked, self._send, self._keep_processes = asked, send, keep_processes

    async def setup(self, environment: Any) -> None:
        done = await environment.exec(_script("before.sh"), timeout_sec=_SPARE_SECONDS, user="root")
        if done.return_code:
            raise RuntimeError(f"it needs bash, timeout and /proc: {done.stderr or done.stdout}")
        self._since, *self._emptied = done.stdout.strip().splitlines()[-1].split()

    async def run(self, instruction: str, environment: Any, context: Any) -> None:
        self.began = True
        self._send({"ready": True})
        while "command" in (asked := await self._asked.get()):
            seconds = asked["timeout"]
            command = _script("command.sh", asked["command"], seconds, _HALF_OUTPUT)
            try:
                done = await environment.exec(command, timeout_sec=seconds + _SPARE_SECONDS)
            except Exception as error:  # noqa: BLE001  Each back end has errors of its own.
                self.fault = f"its environment failed: {type(error).__name__}: {error!s:.500}"
                self._send({"output": "The machine does not answer.", "exit_code": -1})
                continue
            output = f"{done.stdout or ''}{done.stderr or ''}"[: 3 * _HALF_OUTPUT]
            output += f"\n[stopped after {seconds} s]" * (done.return_code == _TIMED_OUT)
            self._send({"output": output, "exit_code": done.return_code})

    async def clear_away(self, environment: Any) -> None:
        """Between the agent and the tests, also after the time limit."""
        command = _script("after.sh", "" if self._keep_processes else self._since, *self._emptied)
        try:
            done = await environment.exec(command, cwd="/", timeout_sec=_SPARE_SECONDS, user="root")
        except Exception as error:  # noqa: BLE001
            self.fault = f"its environment failed before the tests: {type(error).__name__}"
        else:
            self.fault = self.fault or ("it could not be cleared for the tests" if done.return_code else None)
