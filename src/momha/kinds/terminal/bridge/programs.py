"""Keeps the programs that a task's tests run as its image had them, whatever the agent put in their place."""

import re
import secrets
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from .scripts import SPARE_SECONDS, script

# The shell's usual tools, which Harbor and our own scripts need too.
_ALWAYS = """awk base64 bash cat chmod cmp cut diff env find grep head ln ls mkdir readlink rm sed sh sha256sum sleep
sort stat tail tar tee timeout tr wc"""
_NAME = re.compile(r"[A-Za-z][\w+-]*(?:\.\w+)*")
_COMMENT = re.compile(r"^\s*#(?!!).*", re.MULTILINE)


class Program(NamedTuple):
    """A program on the PATH, with its digest."""

    name: str
    place: str  # Where the PATH finds it.
    file: str  # Behind any links.
    digest: str


def names_to_keep(test_script: str, instruction: str) -> list[str]:
    """Return the programs that the tests may run, but for those that the instruction names and so may ask to change."""
    asked = {_without_version(name) for name in _NAME.findall(instruction)}
    named = {name for name in _NAME.findall(_COMMENT.sub("", test_script)) if _without_version(name) not in asked}
    return sorted(named.union(_ALWAYS.split()))


def _without_version(name: str) -> str:
    return name.lower().rstrip("0123456789.")


@dataclass(frozen=True)
class Programs:
    """The tests' programs as the image had them. Their digests and copies stay out of the agent's reach."""

    environment: Any
    originals: list[Program]
    archive: Path

    @classmethod
    async def saved(cls, environment: Any, names: list[str], archive: Path) -> "Programs":
        """Copy the programs of these names out of the machine."""
        if not (originals := await _listed(environment, names)):
            raise RuntimeError("it needs readlink and sha256sum")
        remote, files = _remote_name(), shlex.join({program.file for program in originals})
        pack = f'set --; for f in {files}; do [ -w "$f" ] && set -- "$@" "$f"; done; tar -cPf {remote} "$@"'
        if not (await _as_root(environment, pack)).return_code:  # It fails if all are read-only.
            await environment.download_file(remote, archive)
            await _as_root(environment, f"rm {remote}")
        return cls(environment, originals, archive)

    async def changed(self) -> list[Program]:
        """Return the programs that are no longer as they were."""
        now = await _listed(self.environment, [program.name for program in self.originals])
        same = {(program.name, program.file, program.digest) for program in now}
        return [program for program in self.originals if (program.name, program.file, program.digest) not in same]

    async def restore(self, programs: list[Program]) -> None:
        """Put the original programs back."""
        remote, places = _remote_name(), {program.name: program.place for program in self.originals}
        if self.archive.exists():
            await self.environment.upload_file(self.archive, remote)
        tools = [places.get(name, name) for name in ("rm", "ln", "tar")]
        each = [part for program in programs for part in (program.name, program.place, program.file)]
        await _as_root(self.environment, script("restore_programs.sh", remote, *tools, *each))


async def _listed(environment: Any, names: list[str]) -> list[Program]:
    done = await _as_root(environment, script("list_programs.sh", *names))
    lines = (line.split("\t") for line in (done.stdout or "").splitlines())
    return [Program(*fields) for fields in lines if len(fields) == len(Program._fields)]


async def _as_root(environment: Any, command: str) -> Any:
    return await environment.exec(command, cwd="/", timeout_sec=SPARE_SECONDS, user="root")


def _remote_name() -> str:
    return f"/logs/.{secrets.token_hex(8)}"
