"""How a command travels to the task's machine, and how its result is told from the back end's own words."""

import base64
import re
import shlex
from pathlib import Path
from typing import Any

LAUNCH = """exec bash -c 'eval "$(echo "$MOMHA_RUN" | base64 -d)"'"""
_HALF_OUTPUT, _TIMED_OUT, _SIGNALLED = 50_000, 124, 128


def packed(command: str, seconds: int, mark: str) -> dict[str, str]:
    """Return the variables for LAUNCH. In its arguments, the text would match the command's own `pkill -f`."""
    arguments = shlex.join([command, str(seconds), str(_HALF_OUTPUT), mark])
    script = f"set -- {arguments}\n{Path(__file__).with_name('command.sh').read_text()}"
    return {"MOMHA_RUN": base64.b64encode(script.encode()).decode()}


def result(printed: str, status: int, seconds: int, mark: str) -> dict[str, Any] | None:
    """Return a command's output and status, or None if the machine did not see it through."""
    if whole := re.search(rf"{mark}(.*){mark}(\d+)", printed, re.DOTALL):
        code = int(whole[2])
        stopped = f"\n[stopped after {seconds} s]" if code == _TIMED_OUT else ""
        return {"output": whole[1][: 3 * _HALF_OUTPUT] + stopped, "exit_code": code}
    if mark in printed and not 0 <= status <= _SIGNALLED:  # As by `pkill bash`. A dead machine fails the next step.
        return {"output": "[the shell was killed, and its output lost]", "exit_code": _SIGNALLED + abs(status) % 128}
    return None
