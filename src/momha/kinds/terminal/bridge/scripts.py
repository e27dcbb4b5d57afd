"""The shell scripts beside this file, as commands for the task's machine."""

import shlex
from pathlib import Path

SPARE_SECONDS = 60


def script(name: str, *arguments: object) -> str:
    """Return the command that runs one of the shell scripts beside this file."""
    text = Path(__file__).with_name(name).read_text()
    return shlex.join(["bash", "-c", text, "bash", *map(str, arguments)])
