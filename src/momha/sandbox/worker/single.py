"""The macOS worker: one fresh process, already inside `sandbox-exec`, learns and then runs one example.

Nothing forks, as that is unsafe on macOS once system libraries have loaded.
"""

import os
import resource
import signal
import tempfile
from typing import Any

from momha.sandbox.worker import resources
from momha.sandbox.worker.client import Channel
from momha.sandbox.worker.harness import LoadedHarness


def main(descriptor: int, settings: dict[str, Any]) -> None:
    """Learn, run one example and exit."""
    resources.cap_files()
    resources.cap(resource.RLIMIT_CPU, settings["cpu_seconds"])
    tempfile.tempdir = os.getcwd()
    parent = os.getppid()
    # macOS has no signal for a parent's death.
    signal.signal(signal.SIGALRM, lambda *_: os.getppid() == parent or os._exit(0))
    signal.setitimer(signal.ITIMER_REAL, 1, 1)
    channel = Channel(descriptor)
    channel.send("started", pid=os.getpid())
    harness = LoadedHarness(channel)
    if harness.learn():
        harness.run()
    os._exit(0)
