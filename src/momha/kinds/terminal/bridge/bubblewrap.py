# mypy: disable-error-code="import-not-found, misc"
"""A Harbor environment without Docker: a read-only Debian root, folders of the episode's own, and no network.

Each command has namespaces of its own, so no process outlives it. Files go in and out only through such commands,
so that a link which the agent left is never followed on the host.
"""

import asyncio
import os
import shlex
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

from .image import SYSTEM, Copy, read_image, refusal

_MEMORY_MB, _FILE_MB, _PROCESSES = 4096, 1024, 4096
_LONGEST_OUTPUT, _LARGEST_DOWNLOAD = 2**20, 2**26
_ISOLATION = ("--unshare-all", "--unshare-user", "--disable-userns", "--die-with-parent", "--new-session")
_AS_ROOT = ("--uid", "0", "--gid", "0", "--cap-drop", "ALL", "--hostname", "task", "--clearenv")


def _bwrap(root: Path) -> Iterator[str]:
    yield from (shutil.which("bwrap") or "bwrap", *_ISOLATION, *_AS_ROOT, "--proc", "/proc", "--dev", "/dev")
    for name in SYSTEM:
        if (root / name).is_symlink():
            yield from ("--symlink", os.readlink(root / name), f"/{name}")
        elif (root / name).exists():
            yield from ("--ro-bind", str(root / name), f"/{name}")


class Bubblewrap(BaseEnvironment):
    """A Harbor environment that runs each command under bubblewrap, on a shared system and the task's own folders."""

    def __init__(self, *arguments: Any, root: str, **options: Any) -> None:
        self._root = Path(root)
        super().__init__(*arguments, **options)

    @staticmethod
    def type() -> str:
        """Return the environment's name."""
        return "bubblewrap"

    @property
    def capabilities(self) -> Any:
        """What it offers a task: a machine without the internet."""
        return EnvironmentCapabilities(disable_internet=True)

    @classmethod
    def preflight(cls, kwargs: dict[str, Any]) -> None:
        """Refuse a machine on which bubblewrap does not run."""
        done = subprocess.run([*_bwrap(Path(kwargs["root"])), "/bin/true"], capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{done.stderr.strip()}. It needs bubblewrap 0.8 or later, and user namespaces.")

    def _validate_definition(self) -> None:
        self._image = read_image(self.environment_dir, self.task_env_config, self._root)
        self._files = self.trial_paths.trial_dir.parent / f"{self.session_id}-files"

    async def start(self, force_build: bool) -> None:
        """Make the task's folders, and carry out the steps of its image."""
        for name in (*self._image.writable, "logs/agent", "logs/verifier", "logs/artifacts"):
            (self._files / name).mkdir(parents=True, exist_ok=True)
        for step in self._image.steps:
            if isinstance(step, Copy):
                await (self.upload_dir if step.source.is_dir() else self.upload_file)(step.source, step.target)
                continue
            done = await self._capture(f"sh -c {shlex.quote(step.command)}", step.workdir, step.variables)
            if done.return_code:
                reason = f"RUN {step.command:.80} fails without a network and a writable system: {done.stdout[-300:]}"
                raise refusal(self.environment_dir, reason.strip())

    async def stop(self, delete: bool) -> None:
        """Delete the task's folders. No process is left to stop."""
        if delete and self._files.exists():
            subprocess.run(["chmod", "-R", "u+rwX", self._files])
            subprocess.run(["rm", "-rf", self._files])

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> Any:
        """Run a command, and return its output and status."""
        variables = self._image.variables | (self._merge_env(env) or {})
        return await asyncio.wait_for(self._capture(command, cwd or self._image.workdir, variables), timeout_sec)

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        """Copy a file in."""
        source, mode = Path(source_path), Path(source_path).stat().st_mode & 0o777
        command = f'to={shlex.quote(target_path)}; [ -d "$to" ] && to="$to"/{shlex.quote(source.name)}; '
        with source.open("rb") as file:
            await self._transfer(f'{command} install -D -m {mode:o} /dev/null "$to" && cat >"$to"', given=file)

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        """Copy a folder in."""
        target = shlex.quote(target_dir)
        with tempfile.TemporaryFile() as packed:
            with tarfile.open(fileobj=packed, mode="w") as archive:
                for entry in sorted(Path(source_dir).iterdir()):
                    archive.add(entry, entry.name)
            packed.seek(0)
            await self._transfer(f"mkdir -p {target} && tar -x --no-same-owner -C {target}", given=packed)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        """Copy a file out."""
        with Path(target_path).open("wb") as file:
            await self._transfer(f"cat {shlex.quote(source_path)}", output=file)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        """Copy a folder out."""
        with tempfile.TemporaryFile() as packed:
            limit = f"ulimit -f {_LARGEST_DOWNLOAD // 1024}"
            await self._transfer(f"{limit}; tar -c -C {shlex.quote(source_dir)} .", output=packed)
            packed.seek(0)
            with tarfile.open(fileobj=packed) as archive:
                archive.extractall(target_dir, [member for member in archive if member.isfile()], filter="data")

    async def _transfer(self, command: str, given: IO[bytes] | None = None, output: IO[bytes] | None = None) -> None:
        if await self._run(command, "/", {"PATH": "/usr/bin:/bin"}, given, output, subprocess.DEVNULL):
            raise OSError(f"could not copy files: {command}")

    async def _capture(self, command: str, cwd: str, variables: dict[str, str]) -> Any:
        with tempfile.TemporaryFile() as output:
            code = await self._run(command, cwd, variables, None, output, subprocess.STDOUT)
            output.seek(0)
            return ExecResult(stdout=output.read(_LONGEST_OUTPUT).decode(errors="replace"), return_code=code)

    async def _run(
        self,
        command: str,
        cwd: str,
        variables: dict[str, str],
        given: IO[bytes] | None,
        output: IO[bytes] | None,
        errors: int,
    ) -> int:
        program, *options = _bwrap(self._root)
        for name in sorted(self._image.writable):
            options += ["--bind", str(self._files / name), f"/{name}"]
        for name, value in variables.items():
            options += ["--setenv", name, value]
        if any("\0" in option for option in options):  # It would begin another option.
            raise ValueError("a variable or a folder's name holds a NUL")
        memory, size = self.task_env_config.memory_mb or _MEMORY_MB, self.task_env_config.storage_mb or _FILE_MB
        start = f"ulimit -c 0 -d {memory * 1024} -f {size * 1024} -u {_PROCESSES}; cd {shlex.quote(cwd)} || exit"
        with tempfile.TemporaryFile() as hidden:  # The sandbox sees bwrap's own arguments, and `pgrep -f` matches them.
            hidden.write(b"".join(os.fsencode(option) + b"\0" for option in (*options, "--remount-ro", "/")))
            hidden.seek(0)
            process = await asyncio.create_subprocess_exec(
                *(program, "--args", str(hidden.fileno()), "/bin/bash", "-c", f"{start}\n{command}"),
                stdin=given or subprocess.DEVNULL,
                stdout=output or subprocess.DEVNULL,
                stderr=errors,
                env={},
                pass_fds=[hidden.fileno()],
            )
        try:
            return await process.wait()
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()
