"""Harbor and a Debian root in one folder, for benchmarks/terminal.py and the slow tests."""

import os
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from momha.kinds.terminal.harbor import PACKAGES

PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def python_3_12():
    found = [shutil.which("python3.12"), *Path.home().glob(".pyenv/versions/3.12*/bin/python")]
    return next(
        (each for each in found if each and not subprocess.run([each, "-V"], capture_output=True).returncode), None
    )


def lacking():
    """What this machine lacks for it, if anything."""
    if missing := [name for name in ("bwrap", "debootstrap", "unshare") if not shutil.which(name, path=PATH)]:
        return ", ".join(missing)
    if os.geteuid() or subprocess.run(["unshare", "--net", "--user", "true"], capture_output=True).returncode:
        return "root, for debootstrap, and namespaces"
    return None if python_3_12() else "Python 3.12"


def _make(target, *steps):
    if not (done := target.with_suffix(".done")).exists():
        shutil.rmtree(target, ignore_errors=True)
        for step in steps:
            ran = subprocess.run(step, capture_output=True, text=True)
            if ran.returncode:
                raise RuntimeError(f"{step[0]} failed: {ran.stdout[-1000:]}{ran.stderr[-1000:]}")
        done.touch()


def install(folder):
    """Gives the variables to set. Harbor then runs with an emptied environment, a scratch home and no network."""
    harbor, root, isolated = (folder / name for name in ("harbor", "debian", "isolated"))
    (isolated / "bin").mkdir(parents=True, exist_ok=True)
    packages = [harbor / "bin/python", "-m", "pip", "install", "--quiet", "--no-compile", *PACKAGES]
    debootstrap = [shutil.which("debootstrap", path=PATH), "--variant=minbase", "bookworm", root]
    with ThreadPoolExecutor() as pool:
        making = pool.submit(_make, root, debootstrap)
        _make(harbor, [python_3_12(), "-m", "venv", harbor], packages)
        making.result()
    alone = shlex.join(["unshare", "--net", "env", "-i", f"HOME={isolated}", f"PATH={PATH}", "HARBOR_TELEMETRY=0"])
    python = shlex.quote(str(harbor / "bin/python"))
    (isolated / "bin/python").write_text(f'#!/bin/sh\nexec {alone} TMPDIR="${{TMPDIR:-/tmp}}" {python} "$@"\n')
    (isolated / "bin/python").chmod(0o755)
    return {"MOMHA_HARBOR": str(isolated), "MOMHA_HARBOR_ROOT": str(root)}
