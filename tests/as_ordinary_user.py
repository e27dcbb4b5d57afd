"""Run by root in a mount namespace of its own: becomes user 65534, and then the given command.

This Python may lie in a folder that only root can enter. In this namespace alone, that folder is
covered by an open one that holds just the parts needed.
"""

import os
import subprocess
import sys
from pathlib import Path

NOBODY = 65534

needed = {Path(path).resolve() for path in (sys.base_prefix, sys.prefix, Path(__file__).parent.parent)}
handles = {path: os.open(path, os.O_PATH) for path in sorted(needed)}
closed = {folder for path in needed for folder in path.parents if not folder.stat().st_mode & 0o001}
for folder in sorted(closed):
    if closed.isdisjoint(folder.parents):
        subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "none", folder], check=True)
for path, handle in handles.items():
    if not path.exists():
        path.mkdir(parents=True)
        subprocess.run(["mount", "--no-canonicalize", "--bind", f"/proc/{os.getpid()}/fd/{handle}", path], check=True)
os.setgroups([])
os.setgid(NOBODY)
os.setuid(NOBODY)
os.execv(sys.argv[1], sys.argv[1:])
